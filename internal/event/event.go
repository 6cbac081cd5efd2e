// Package event is the vocabulary that collectors, the host agent and the
// exporters share. Every string here is stored in event headers for good.
package event

import glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"

// Observation is something a collector saw. It has no source and no time: the
// host agent stamps both, so that no collector can speak for another.
type Observation struct {
	Kind    string
	Outcome string
	Detail  *glassboxv1.Detail
}

// Sources say who witnessed an event.
const (
	SourceAPI         = "api"
	SourceGateway     = "gateway"
	SourceHypervisor  = "hypervisor"
	SourceHostKernel  = "host-kernel"
	SourceDisk        = "disk"
	SourceGuestKernel = "guest-kernel"
	// SourcePipeline is on findings about the record itself, which are in no ledger.
	SourcePipeline = "pipeline"
)

// Outcomes say what is known of an action's result.
const (
	// Attempt was let through by Glassbox; the kernel may still have failed it.
	Attempt = "attempt"
	Success = "success"
	Failure = "failure"
	// Denied was refused by Glassbox.
	Denied = "denied"
)

// Kinds that the host records.
const (
	SessionOpen   = "session.open"
	SessionState  = "session.state"
	SessionClose  = "session.close"
	CommandStart  = "command.start"
	CommandEnd    = "command.end"
	FileUpload    = "file.upload"
	SessionExtend = "session.extend"
	CommandSignal = "command.signal"
	FileDownload  = "file.download"
	FileRequest   = "file.request"
	APICall       = "api.call"
	LoginFailure  = "api.login"
	VMStart       = "vm.start"
	VMExit        = "vm.exit"
	VMPanic       = "vm.panic"
	VMUsage       = "vm.usage"
	PolicyChange  = "policy.change"
	PortForward   = "port.forward"
	SecretSet     = "secret.set"
	SecretEnd     = "secret.end"

	// SnapshotCreate names a snapshot by its digest, in the record of the session that it was taken of.
	SnapshotCreate = "snapshot.create"
)

// Kinds that the gateway records.
const (
	DNSQuery = "dns.query"
	// NetOpen is on disk before anything is looked up or dialled.
	NetOpen = "net.open"
	// NetConnection is a connection's end, or its refusal.
	NetConnection   = "net.connection"
	HTTPRequest     = "http.request"
	PackageDownload = "package.download"
	// SecretUse has the source api where a caller injects the value.
	SecretUse = "secret.use"
)

// Kinds that the host's kernel reports of the VMM.
const (
	VMMExec   = "vmm.exec"
	VMMOpen   = "vmm.open"
	VMMSocket = "vmm.socket"
	VMMSignal = "vmm.signal"
	VMMOOM    = "vmm.oom"
)

// Kinds that the host reads from a session's disk.
const (
	DiskChange  = "disk.change"
	DiskContent = "disk.content"
	DiskScan    = "disk.scan"
)

// Changes, in a DiskChange.
const (
	Created = "created"
	Changed = "changed"
	Deleted = "deleted"
)

// Reasons of a session's findings.
const (
	FindingEscape               = "escape"
	FindingUnreportedFile       = "unreported_file"
	FindingUnreportedConnection = "unreported_connection"
	FindingUnreadableDisk       = "unreadable_disk"
)

// Kinds that the guest's kernel reports.
const (
	ProcessFork  = "process.fork"
	ProcessExec  = "process.exec"
	ProcessExit  = "process.exit"
	FileCreate   = "file.create"
	FileWrite    = "file.write"
	FileTruncate = "file.truncate"
	FileDelete   = "file.delete"
	FileRename   = "file.rename"
	FileLink     = "file.link"
	FileChmod    = "file.chmod"
	FileChown    = "file.chown"
	FileRead     = "file.read"
	NetConnect   = "net.connect"
	NetListen    = "net.listen"
	Guard        = "guard"
	// PackageInstall is a file event that shows a download being installed.
	PackageInstall = "package.install"
)

// Kinds that any source may record. A gap or a finding changes the verdict.
const (
	Limit   = "limit"
	Gap     = "gap"
	Finding = "finding"
)

// Kinds that the ledger itself records, outside any session's own stream.
const (
	// SessionListed is a tenant's stream naming one of its sessions.
	SessionListed = "session.listed"
	// Erasure is an annex naming the events whose details were erased.
	Erasure = "erasure"
	// These are in a tenant's stream.
	Withholding = "bundle.withheld"
	HoldSet     = "hold.set"
	HoldEnd     = "hold.end"
	// These are in a tenant's stream too, and the API records them.
	TemplateCreate = "template.create"
	TemplateDelete = "template.delete"
	// These are in the host's stream.
	KeyRotation   = "key.rotation"
	WitnessChange = "witness.change"
)

// Names of limits, in a LimitHit.
const (
	LimitMemory        = "memory"
	LimitDisk          = "disk"
	LimitProcesses     = "processes"
	LimitCPU           = "cpu"
	LimitExecutionTime = "execution_time"
	LimitOutput        = "output"
	LimitLifetime      = "lifetime"
	LimitNetworkBytes  = "network_bytes"
	LimitBandwidth     = "bandwidth"
	LimitConnections   = "connections"
	LimitPackageBytes  = "package_bytes"
)

// Results, in a PackageAction.
const (
	PackageDownloaded     = "downloaded"
	PackageInstalled      = "installed"
	PackageDenied         = "denied"
	PackageDigestMismatch = "digest_mismatch"
	PackageTooLarge       = "too_large"
	PackageOffline        = "offline"
	PackageNotFound       = "not_found"
	PackageFailed         = "failed"
)

// AgentProcess is the id of the guest agent, the root of every process tree.
const AgentProcess = 1
