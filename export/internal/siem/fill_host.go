package siem

import (
	"cmp"
	"encoding/hex"
	"fmt"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// life is for the steps in the life of a session and its VM.
func (d *draft) life() string {
	d.keepDetail()
	switch body := d.e.detail.GetBody().(type) {
	case *glassboxv1.Detail_SessionOpen:
		return text(words(body.SessionOpen.GetTemplate().GetName(), body.SessionOpen.GetRuntime().GetIsolation()))
	case *glassboxv1.Detail_SessionState:
		return text(words(body.SessionState.GetState(), body.SessionState.GetReason()))
	case *glassboxv1.Detail_SessionExtend:
		return "by " + body.SessionExtend.GetRemaining().AsDuration().String() + " from now"
	case *glassboxv1.Detail_Snapshot:
		return text(body.Snapshot.GetId())
	case *glassboxv1.Detail_PolicyChange:
		return fmt.Sprint("to version ", body.PolicyChange.GetVersion())
	case *glassboxv1.Detail_SessionClose:
		d.StatusDetail = text(body.SessionClose.GetMessage())
		return text(body.SessionClose.GetReason() + covered(body.SessionClose.GetCoverage()))
	}
	return ""
}

func (d *draft) apiCall() string {
	call := d.e.detail.GetApiCall()
	d.API.Operation, d.StatusDetail = text(call.GetMethod()), text(call.GetReason())
	d.resource("", text(call.GetTarget()))
	return words(d.API.Operation, text(call.GetTarget()))
}

func (d *draft) login() string {
	call := d.e.detail.GetApiCall()
	d.StatusDetail, d.Count = text(call.GetReason()), signed(call.GetCount())
	return d.StatusDetail
}

func (d *draft) listed() string {
	session := hex.EncodeToString([]byte(d.e.Ref[:min(len(d.e.Ref), len(record.StreamID{}))]))
	d.resource("session", session)
	return session
}

func (d *draft) secret() string {
	s := d.e.detail.GetSecret()
	d.keepDetail()
	d.resource("secret", text(s.GetName()))
	d.StatusDetail = text(s.GetReason())
	return text(words(s.GetName(), s.GetHost()))
}

func (d *draft) resource(kind, uid string) {
	if uid != "" {
		d.Resources = []named{{UID: uid, Type: kind}}
	}
}

func (d *draft) guard() string {
	g := d.e.detail.GetGuarded()
	return d.found(g.GetAction(), escape.Text(g.GetTarget()))
}

func (d *draft) limit() string {
	hit := d.e.detail.GetLimit()
	d.Count, d.Unmapped.Command = signed(hit.GetCount()), cmp.Or(hit.GetCommand(), d.Unmapped.Command)
	return d.found(hit.GetLimit(), "")
}

func (d *draft) gap() string {
	gap := d.e.detail.GetGap()
	d.keepDetail()
	return d.found(gap.GetReason(), text(gap.GetMessage()))
}

func (d *draft) privacy() string {
	action := d.e.detail.GetPrivacy()
	d.keepDetail()
	d.resource("session", text(action.GetSessionId()))
	d.StatusDetail = text(action.GetReason())
	about := text(cmp.Or(action.GetSessionId(), "the tenant"))
	switch {
	case action == nil:
		return ""
	case action.GetHold() != "":
		return text(action.GetHold()) + " on " + about
	}
	return fmt.Sprintf("%d events of %s", action.GetEvents(), about)
}

func (d *draft) template() string {
	action := d.e.detail.GetTemplate()
	if action == nil {
		return ""
	}
	name := text(fmt.Sprintf("%s:%d", action.GetName(), action.GetVersion()))
	d.keepDetail()
	d.resource("template", name)
	return words(name, text(action.GetDigest()))
}

func (d *draft) keyRotation() string {
	key := text(d.e.detail.GetKeyRotation().GetNewKey())
	d.keepDetail()
	d.resource("key", key)
	if d.e.detail.GetKeyRotation().GetOldKeyLost() {
		return "to " + key + ", without the old key's signature"
	}
	return "to " + key
}

func (d *draft) witnessChange() string {
	change := d.e.detail.GetWitnessChange()
	d.keepDetail()
	return text(cmp.Or(change.GetPolicy(), "no witnesses") + ", " + cmp.Or(change.GetTimestamps(), "no timestamps"))
}

// found takes a code, and an explanation that is escaped already.
func (d *draft) found(reason, explanation string) string {
	reason = text(reason)
	d.FindingInfo.Title, d.StatusDetail = words(d.Metadata.EventCode, reason), explanation
	if reason != "" {
		d.FindingInfo.Types = []string{reason}
	}
	if explanation == "" {
		return reason
	}
	return reason + ": " + explanation
}
