package review

import (
	"context"
	"fmt"
	"slices"

	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// maxAncestry keeps the nearest. The outermost one's parent shows that there are more.
const maxAncestry = 256

// Processes returns one level of the process tree.
func (s *Session) Processes(ctx context.Context, request *glassboxv1.ListProcessesRequest) (*glassboxv1.ListProcessesResponse, error) {
	x, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	parent, err := x.find(request.GetParent())
	if err != nil {
		return nil, err
	}
	rows := x.ancestry(parent)
	ancestors, skip := len(rows), request.GetOffset()
	for p := 1; p < len(x.processes.parent) && len(rows)-ancestors < pageSize(request.GetPageSize()); p++ {
		switch {
		case x.processes.parent[p] != parent:
		case skip > 0:
			skip--
		default:
			rows = append(rows, uint32(p))
		}
	}
	nodes, err := s.nodes(ctx, x, rows)
	if err != nil {
		return nil, err
	}
	return &glassboxv1.ListProcessesResponse{
		Ancestry: nodes[:ancestors:ancestors], Processes: nodes[ancestors:], Total: uint64(x.totals[parent].children),
	}, nil
}

// find returns a process's row, and row 0 for the id 0.
func (x *index) find(id uint64) (uint32, error) {
	row := slices.Index(x.processes.id, id)
	if row < 0 {
		return 0, fmt.Errorf("process %d %w in this record", id, ErrNotFound)
	}
	return uint32(row), nil
}

func (x *index) ancestry(p uint32) (rows []uint32) {
	for ; p != 0 && len(rows) < maxAncestry; p = x.processes.parent[p] {
		rows = append(rows, p)
	}
	slices.Reverse(rows)
	return rows
}

// nodes reads from the record the command lines that the index had no room for.
func (s *Session) nodes(ctx context.Context, x *index, rows []uint32) ([]*glassboxv1.ProcessNode, error) {
	nodes := make([]*glassboxv1.ProcessNode, len(rows))
	execs, waiting := newBitset(x.size()), map[uint64][]*glassboxv1.ProcessNode{}
	for i, p := range rows {
		nodes[i] = x.node(p)
		if program := x.processes.program[p]; program != 0 && x.programs.line[program] == 0 {
			seq := uint64(x.programs.seq[program])
			execs.add(seq)
			waiting[seq] = append(waiting[seq], nodes[i])
		}
	}
	return nodes, s.read(ctx, execs, func(e record.Event) {
		line := commandLine(decoded(e).Detail.GetExec())
		for _, node := range waiting[e.Seq] {
			node.CommandLine = line
		}
	})
}

func (x *index) node(p uint32) *glassboxv1.ProcessNode {
	t, sums := &x.processes, x.totals[p]
	program := t.program[p]
	node := &glassboxv1.ProcessNode{
		Id: t.id[p], Parent: t.id[t.parent[p]], Pid: t.pid[p], Seq: uint64(t.first[p]), Exit: x.text(t.exit[p]),
		Program: x.programName(p, program), CommandLine: x.text(x.programs.line[program]), Execed: x.ran(p, program),
		Children: uint64(sums.children), Events: uint64(sums.events), Alerts: uint64(sums.alerts),
	}
	if node.GetExeced() {
		node.Seq = uint64(x.programs.seq[program])
	}
	if node.GetProgram() == "" && x.overview.GetParentSessionId() != "" {
		node.CommandLine = "[its program was started before this session was forked]"
	}
	return node
}
