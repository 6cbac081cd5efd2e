//go:build linux

package packages

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/netpolicy"
	"github.com/glassbox/glassbox/internal/registry"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// delivery is what a file must match, and where it is kept.
type delivery struct {
	listed []registry.Digest
	pins   []netpolicy.Pin
	// key is nil for what is not cached, and cached is set on a hit.
	key    *key
	cached *entry
}

func (x *exchange) download(pins []netpolicy.Pin) (response *http.Response, err error) {
	d := &delivery{pins: pins}
	if d.listed, err = x.listed(); err != nil {
		return nil, x.conclude(err)
	}
	if x.lookUp(d); d.cached != nil {
		x.action.Cached = true
		response = x.respond(d.cached)
	} else if response, err = x.fetch(pins); err != nil {
		return nil, x.conclude(err)
	}
	switch status := response.StatusCode; {
	case x.request.Method == http.MethodHead:
		return response, nil
	case status == http.StatusOK, status == http.StatusPartialContent && x.from == nil && len(pins) == 0:
		return x.deliver(response, d)
	case status/100 == 2:
		response.Body.Close()
		return nil, x.conclude(unwelcome(response))
	case status >= http.StatusBadRequest:
		_ = x.conclude(unwelcome(response)) // a ledger that fails ends the session
	}
	return response, nil
}

// lookUp takes from the cache only what cannot have changed, unless the session is offline.
func (x *exchange) lookUp(d *delivery) {
	if x.from == nil {
		return
	}
	known := d.listed
	if known == nil && len(d.pins) > 0 && x.item.Manager == registry.Download {
		known = d.pins[0].Digests
	}
	// A session that was told a digest by the index has shown that it may have the file.
	if u := *x.request.URL; d.listed != nil {
		u.RawQuery = ""
		d.key = new(keyOf("file", u.String(), fmt.Sprint(known)))
	} else {
		d.key = new(keyOf("file", u.String(), fmt.Sprint(known), x.scopeOf(x.request.Header)))
	}
	if known != nil || x.item.Manager == registry.Go || x.offline("") != nil {
		d.cached = x.cache.open(*d.key)
	}
}

func (x *exchange) fetch(pins []netpolicy.Pin) (*http.Response, error) {
	if err := x.offline(x.item.Package); err != nil {
		return nil, err
	}
	x.request.Header.Set("Accept-Encoding", "identity")
	if x.from == nil && len(pins) == 0 {
		return x.Send(x.request, "")
	}
	x.trimRequest()
	response, err := x.follow(x.request, "")
	if err == nil {
		response.Header.Del("Accept-Ranges")
	}
	return response, err
}

// deliver passes a file on. It is recorded before the guest has its end.
func (x *exchange) deliver(response *http.Response, d *delivery) (*http.Response, error) {
	if err := x.fits(x.delivered.Load() + uint64(max(0, response.ContentLength))); err != nil {
		response.Body.Close()
		return nil, x.conclude(err)
	}
	sums := newSums(d)
	var copied copier
	if d.cached == nil && (d.key != nil || sums.wantsZip) {
		copied.spool = x.cache.spool(response.Header.Get("Content-Type"), sums.room())
	}
	var size uint64
	body := &heldBody{from: response.Body}
	body.see = func(data []byte) error {
		size += uint64(len(data))
		sums.write(data)
		copied.write(data)
		return x.fits(x.delivered.Add(uint64(len(data))))
	}
	body.judge = func(err error) error {
		defer copied.close()
		if err == nil {
			x.action.Content = &glassboxv1.Content{Size: size, Sha256: sums.sha256()}
			err = x.check(d, sums, copied.spool)
		}
		if response.StatusCode == http.StatusPartialContent {
			x.action.Message = cut("only " + response.Header.Get("Content-Range"))
		}
		if err == nil && d.key != nil && copied.spool != nil {
			copied.spool.keep(*d.key, sums.sha256())
		}
		return x.conclude(err)
	}
	if err := body.readAhead(x.readAhead); err != nil {
		return nil, err
	}
	response.Body = body
	return response, nil
}

func (x *exchange) fits(total uint64) error {
	limit := x.Policy.Limits().PackageBytes
	if limit.Value == 0 || total <= limit.Value {
		return nil
	}
	// A ledger that fails ends the session.
	_ = x.Record(event.Observation{Kind: event.Limit, Outcome: event.Denied, Detail: &glassboxv1.Detail{
		Body: &glassboxv1.Detail_Limit{Limit: &glassboxv1.LimitHit{Limit: event.LimitPackageBytes, Count: 1}},
	}})
	return outcome{event.PackageTooLarge, netpolicy.Refusal(limit.Rule, "%v would take the session past %d bytes of packages", x.item.Package, limit.Value)}
}

func (x *exchange) check(d *delivery, sums *sums, spooled *spool) error {
	var content *io.SectionReader
	if d.cached != nil {
		if d.cached.sha256 != hex.EncodeToString(sums.sha256()) {
			x.cache.remove(*d.key)
			return errors.New("the cached copy was damaged, and has been removed; try again")
		}
		content = d.cached.SectionReader
	} else if spooled != nil {
		content = spooled.content()
	}
	got, err := sums.digests(content)
	if err != nil {
		return err
	}
	expect := func(wanted []registry.Digest, source, rule string) error {
		if !slices.ContainsFunc(wanted, func(digest registry.Digest) bool { return slices.Contains(got, digest) }) {
			return outcome{event.PackageDigestMismatch, netpolicy.Refusal(rule, "%v does not match the digest of its %s; it has sha256:%x", x.item.Package, source, sums.sha256())}
		}
		if !slices.Contains(x.action.GetChecked(), source) {
			x.action.Checked = append(x.action.Checked, source)
		}
		return nil
	}
	if d.listed != nil {
		if err := expect(d.listed, "index", "packages.registries"); err != nil {
			return err
		}
	}
	for _, pin := range d.pins {
		if err := expect(pin.Digests, "pin", pin.Rule); err != nil {
			return err
		}
	}
	return nil
}
