package siem

import "github.com/glassbox/glassbox/internal/event"

// OCSF's class_uid.
const (
	baseEvent        = 0
	fileActivity     = 1001
	processActivity  = 1007
	detectionFinding = 2004
	authentication   = 3002
	networkActivity  = 4001
	httpActivity     = 4002
	dnsActivity      = 4003
	lifecycle        = 6002
	apiActivity      = 6003
)

// OCSF's activity_id, which counts within a class. Files, findings and API calls share the first four.
const (
	create, read, update, remove, rename, setSecurity, getAttributes = 1, 2, 3, 4, 5, 7, 8

	launch, terminate                       = 1, 2
	opened, closed, failed, refused, listen = 1, 2, 4, 5, 7
	install, start, stop, change            = 1, 3, 4, 8
	logon, lookUp, get                      = 1, 1, 3
	openFile                                = 14
	other                                   = 99
)

// classes has OCSF's captions.
var classes = map[int]struct {
	name       string
	activities map[int]string
}{
	baseEvent: {"Base Event", nil},
	fileActivity: {"File System Activity", map[int]string{
		create: "Create", read: "Read", update: "Update", remove: "Delete", rename: "Rename", setSecurity: "Set Security", getAttributes: "Get Attributes",
		openFile: "Open",
	}},
	processActivity:  {"Process Activity", map[int]string{launch: "Launch", terminate: "Terminate"}},
	detectionFinding: {"Detection Finding", map[int]string{create: "Create"}},
	authentication:   {"Authentication", map[int]string{logon: "Logon"}},
	networkActivity:  {"Network Activity", map[int]string{opened: "Open", closed: "Close", failed: "Fail", refused: "Refuse", listen: "Listen"}},
	httpActivity: {"HTTP Activity", map[int]string{
		1: "Connect", 2: "Delete", get: "Get", 4: "Head", 5: "Options", 6: "Post", 7: "Put", 8: "Trace", 9: "Patch",
	}},
	dnsActivity: {"DNS Activity", map[int]string{lookUp: "Query"}},
	lifecycle:   {"Application Lifecycle", map[int]string{install: "Install", start: "Start", stop: "Stop", change: "Update"}},
	apiActivity: {"API Activity", map[int]string{create: "Create", read: "Read", update: "Update", remove: "Delete"}},
}

// mapping places a kind in OCSF.
type mapping struct {
	class, activity int
	// fill takes in the detail, whose body may be missing or another kind's. It
	// may refine the activity, and returns what the message is about.
	fill func(*draft) string
}

// mappings needs one entry for a new kind, which is otherwise a Base Event.
var mappings = map[string]mapping{
	event.ProcessFork:   {processActivity, launch, (*draft).fork},
	event.ProcessExec:   {processActivity, launch, (*draft).exec},
	event.ProcessExit:   {processActivity, terminate, (*draft).exit},
	event.CommandStart:  {processActivity, launch, (*draft).commandStart},
	event.CommandEnd:    {processActivity, terminate, (*draft).commandEnd},
	event.CommandSignal: {processActivity, other, (*draft).commandSignal},

	event.FileCreate:   {fileActivity, create, (*draft).fileAction},
	event.FileWrite:    {fileActivity, update, (*draft).fileAction},
	event.FileTruncate: {fileActivity, update, (*draft).fileAction},
	event.FileDelete:   {fileActivity, remove, (*draft).fileAction},
	event.FileRename:   {fileActivity, rename, (*draft).fileAction},
	event.FileLink:     {fileActivity, create, (*draft).fileAction},
	event.FileChmod:    {fileActivity, setSecurity, (*draft).fileAction},
	event.FileChown:    {fileActivity, setSecurity, (*draft).fileAction},
	event.FileRead:     {fileActivity, read, (*draft).fileAction},
	event.FileUpload:   {fileActivity, create, (*draft).transfer},
	event.FileDownload: {fileActivity, read, (*draft).transfer},
	event.FileRequest:  {fileActivity, other, (*draft).transfer},

	event.NetConnect:      {networkActivity, opened, (*draft).socket},
	event.NetListen:       {networkActivity, listen, (*draft).socket},
	event.NetOpen:         {networkActivity, opened, (*draft).connection},
	event.NetConnection:   {networkActivity, closed, (*draft).connection},
	event.PortForward:     {networkActivity, closed, (*draft).portForward},
	event.DNSQuery:        {dnsActivity, lookUp, (*draft).dns},
	event.HTTPRequest:     {httpActivity, other, (*draft).http},
	event.PackageDownload: {httpActivity, get, (*draft).packageDownload},

	event.PackageInstall: {lifecycle, install, (*draft).packageInstall},
	event.SessionOpen:    {lifecycle, start, (*draft).life},
	event.SessionState:   {lifecycle, change, (*draft).life},
	event.SessionExtend:  {lifecycle, change, (*draft).life},
	event.SnapshotCreate: {lifecycle, other, (*draft).life},
	event.PolicyChange:   {lifecycle, change, (*draft).life},
	event.SessionClose:   {lifecycle, stop, (*draft).life},
	event.VMStart:        {lifecycle, start, (*draft).life},
	event.VMUsage:        {lifecycle, other, (*draft).life},
	event.VMExit:         {lifecycle, stop, (*draft).life},
	event.VMPanic:        {lifecycle, stop, (*draft).life},

	event.APICall:       {apiActivity, other, (*draft).apiCall},
	event.SessionListed: {apiActivity, create, (*draft).listed},
	event.Erasure:       {apiActivity, remove, (*draft).privacy},
	event.SecretSet:     {apiActivity, create, (*draft).secret},
	event.SecretUse:     {apiActivity, read, (*draft).secret},
	event.SecretEnd:     {apiActivity, remove, (*draft).secret},
	event.LoginFailure:  {authentication, logon, (*draft).login},

	event.VMMExec:     {processActivity, launch, (*draft).vmm},
	event.VMMSignal:   {processActivity, other, (*draft).vmm},
	event.VMMOOM:      {processActivity, terminate, (*draft).vmm},
	event.VMMOpen:     {fileActivity, openFile, (*draft).vmm},
	event.VMMSocket:   {networkActivity, other, (*draft).vmm},
	event.DiskChange:  {fileActivity, other, (*draft).diskChange},
	event.DiskContent: {fileActivity, other, (*draft).diskContent},
	event.DiskScan:    {lifecycle, other, (*draft).diskScan},

	event.Withholding:   {apiActivity, read, (*draft).privacy},
	event.HoldSet:       {apiActivity, create, (*draft).privacy},
	event.HoldEnd:       {apiActivity, remove, (*draft).privacy},
	event.KeyRotation:   {apiActivity, update, (*draft).keyRotation},
	event.WitnessChange: {apiActivity, update, (*draft).witnessChange},

	event.TemplateCreate: {apiActivity, create, (*draft).template},
	event.TemplateDelete: {apiActivity, remove, (*draft).template},

	event.Guard:   {detectionFinding, create, (*draft).guard},
	event.Limit:   {detectionFinding, create, (*draft).limit},
	event.Gap:     {detectionFinding, create, (*draft).gap},
	event.Finding: {detectionFinding, create, (*draft).finding},
}
