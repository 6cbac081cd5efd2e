package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Session is a session's row.
type Session struct {
	*glassboxv1.Session
	// Position orders sessions by creation.
	Position      int64
	RequestHash   []byte
	OpenReceipt   string
	OutputExpired bool
}

func (s *Store) sessions(ctx context.Context, where string, arguments ...any) ([]Session, error) {
	return collect(ctx, s.quick, func(rows *sql.Rows) (Session, error) {
		row := Session{Session: &glassboxv1.Session{}}
		err := rows.Scan(&row.Position, &row.RequestHash, &row.OpenReceipt, &row.OutputExpired, body{row.Session})
		return row, err
	}, `SELECT position, request_hash, open_receipt, output_expired, body FROM sessions WHERE `+where, arguments...)
}

func labelsJSON(labels map[string]string) string {
	if len(labels) == 0 {
		return "{}"
	}
	text, _ := json.Marshal(labels) // strings always encode
	return string(text)
}

func nanos(at *timestamppb.Timestamp) sql.Null[int64] {
	// UnixNano wraps around outside these years.
	const earliest, latest = -9e9, 9e9
	return sql.Null[int64]{V: min(max(at.GetSeconds(), earliest), latest)*1e9 + int64(at.GetNanos()), Valid: at != nil}
}

// AddSession stores a new session. An empty idempotency key is none.
func (s *Store) AddSession(ctx context.Context, row Session, idempotencyKey string) error {
	_, err := s.durable.ExecContext(ctx, `
		INSERT INTO sessions (id, tenant, state, created, labels, idempotency_key, request_hash, open_receipt, body, parent, snapshot)
		VALUES (?, ?, ?, ?, ?, nullif(?, ''), ?, ?, ?, nullif(?, ''), nullif(?, ''))`,
		row.GetId(), row.GetTenant(), int32(row.GetState()), nanos(row.GetCreateTime()), labelsJSON(row.GetLabels()),
		idempotencyKey, row.RequestHash, row.OpenReceipt, body{row.Session}, row.GetParent().GetSessionId(), row.GetParent().GetSnapshotId())
	return err
}

// UpdateSession stores a session's new state, but brings back nothing that was erased.
func (s *Store) UpdateSession(ctx context.Context, session *glassboxv1.Session) error {
	_, err := s.durable.ExecContext(ctx, `
		UPDATE sessions SET state = ?2, closed = ?3, body = iif(?1 IN (SELECT id FROM erased), ?4, ?5) WHERE id = ?1`,
		session.GetId(), int32(session.GetState()), nanos(session.GetCloseTime()), body{bareSession(session)}, body{session})
	return err
}

// Session finds one of a tenant's sessions.
func (s *Store) Session(ctx context.Context, tenant, id string) (Session, error) {
	return first(s.sessions(ctx, `tenant = ? AND id = ?`, tenant, id))
}

// SessionByKey finds the session that an idempotency key made.
func (s *Store) SessionByKey(ctx context.Context, tenant, idempotencyKey string) (Session, error) {
	return first(s.sessions(ctx, `tenant = ? AND idempotency_key = ?`, tenant, idempotencyKey))
}

// ListSessions returns up to most matching sessions before a position, newest first.
func (s *Store) ListSessions(ctx context.Context, tenant string, filter *glassboxv1.ListSessionsRequest, before int64, most int) ([]Session, error) {
	return s.sessions(ctx, `
		tenant = ?1 AND position < ?2 AND ?3 IN (0, state) AND (NOT ?8 OR closed IS NULL) AND ?9 IN ('', parent, snapshot)
		AND (?4 IS NULL OR created > ?4) AND (?5 IS NULL OR created < ?5)
		AND NOT EXISTS (SELECT key, value FROM json_each(?6) EXCEPT SELECT key, value FROM json_each(labels))
		ORDER BY position DESC LIMIT ?7`,
		tenant, before, int32(filter.GetState()), nanos(filter.GetCreatedAfter()), nanos(filter.GetCreatedBefore()),
		labelsJSON(filter.GetLabels()), most, filter.GetUnclosed(), filter.GetParent())
}

// Forks returns the ids of up to most sessions that were forked from one, oldest first.
func (s *Store) Forks(ctx context.Context, tenant, id string, most int) ([]string, error) {
	return collect(ctx, s.quick, scanOne[string], `SELECT id FROM sessions INDEXED BY forks WHERE parent = ? AND tenant = ? ORDER BY position LIMIT ?`, id, tenant, most)
}

// UnclosedSessions returns every tenant's sessions that are not closed.
func (s *Store) UnclosedSessions(ctx context.Context) ([]Session, error) {
	return s.sessions(ctx, `NOT output_expired AND closed IS NULL`)
}

// TenantsWithOutputDue returns the tenants for which OutputDue has sessions.
func (s *Store) TenantsWithOutputDue(ctx context.Context, closedBefore time.Time) ([]string, error) {
	return collect(ctx, s.quick, scanOne[string], `SELECT DISTINCT tenant FROM sessions WHERE NOT output_expired AND closed < ?`, closedBefore.UnixNano())
}

// OutputDue returns a tenant's sessions that closed before a time and still have output.
func (s *Store) OutputDue(ctx context.Context, tenant string, closedBefore time.Time) ([]Session, error) {
	return s.sessions(ctx, `NOT output_expired AND tenant = ? AND closed < ? LIMIT 10000`, tenant, closedBefore.UnixNano())
}

// ExpireOutput notes that a session's output is gone.
func (s *Store) ExpireOutput(ctx context.Context, id string) error {
	_, err := s.quick.ExecContext(ctx, `UPDATE sessions SET output_expired = 1 WHERE id = ?`, id)
	return err
}
