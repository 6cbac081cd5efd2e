//go:build linux

package templates

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/docker/go-units"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/api/internal/images"
	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/freespace"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

const maxVersions = 1000

// making is a version under way. It holds its tenant's lock.
type making struct {
	*Service
	tenant  string
	version *glassboxv1.TemplateVersion
	recipe  *glassboxv1.Recipe
	// draft is its own folder, and room what is left of the tenant's bytes.
	draft string
	room  int64
	pull  images.Puller

	// mu lets one goroutine at a time tell the caller, and none once tell is nil.
	mu   sync.Mutex
	tell func(*glassboxv1.CreateTemplateResponse)
}

func (m *making) report(progress *glassboxv1.CreateTemplateResponse) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tell != nil {
		m.tell(progress)
	}
}

func (m *making) step(format string, arguments ...any) {
	m.report(&glassboxv1.CreateTemplateResponse{Step: fmt.Sprintf(format, arguments...)})
}

func (m *making) image() string { return filepath.Join(m.draft, "image") }

// Create makes a template's next version. tell, which may be nil, hears of progress until it returns.
func (s *Service) Create(
	ctx context.Context, request *glassboxv1.CreateTemplateRequest, tell func(*glassboxv1.CreateTemplateResponse),
) (*glassboxv1.TemplateVersion, error) {
	return s.make(ctx, glassboxv1connect.TemplateServiceCreateTemplateProcedure, request.GetName(), tell, func(m *making) (none hostagent.ImageInfo, _ error) {
		m.version.Image, m.recipe = request.GetImage(), request.GetRecipe()
		if request.GetRefresh() {
			if err := m.repeatNewest(); err != nil {
				return none, err
			}
		}
		switch {
		case m.recipe != nil:
			return m.build(ctx, request)
		case m.version.GetImage() == "":
			return none, problem.Invalid.Errorf("give an image, a recipe or refresh")
		}
		m.step("pulling %s", m.version.GetImage())
		image, err := m.pull(ctx, m.version.GetImage())
		if err != nil {
			return none, err
		}
		return m.flatten(ctx, image)
	})
}

// Upload makes a template's next version from the image in an archive.
func (s *Service) Upload(ctx context.Context, name string, archive io.Reader) (*glassboxv1.TemplateVersion, error) {
	return s.make(ctx, glassboxv1connect.TemplateServiceUploadTemplateProcedure, name, nil, func(m *making) (none hostagent.ImageInfo, _ error) {
		image, err := images.Unpack(archive, m.draft, m.room)
		if err != nil {
			return none, err
		}
		return m.flatten(ctx, image)
	})
}

func (m *making) repeatNewest() error {
	newest, err := m.find(m.tenant, m.version.GetName())
	if err != nil {
		return err
	}
	if newest.GetImage() == "" && newest.GetSessionId() == "" {
		return problem.Invalid.Errorf("%s came from a file, which is not kept; import a newer file under the same name", label(newest))
	}
	m.version.Image = newest.GetImage()
	m.recipe, err = m.Shelf.recipe(m.tenant, newest)
	return err
}

func (m *making) flatten(ctx context.Context, image v1.Image) (none hostagent.ImageInfo, _ error) {
	checked, err := images.Check(image, m.room)
	if err != nil {
		return none, err
	}
	m.version.ImageId = checked.ID
	var told time.Time
	return hostagent.ImportImage(ctx, m.image(), checked, func(done, total int64) {
		if time.Since(told) > 100*time.Millisecond && done >= 0 && total > 0 {
			told = time.Now()
			m.report(&glassboxv1.CreateTemplateResponse{Done: uint64(done), Total: uint64(total)})
		}
	})
}

// make records a failure as a call of procedure. A success has its own event.
func (s *Service) make(
	ctx context.Context, procedure, name string, tell func(*glassboxv1.CreateTemplateResponse), fill func(*making) (hostagent.ImageInfo, error),
) (*glassboxv1.TemplateVersion, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	m := &making{Service: s, tenant: tenant(ctx), version: &glassboxv1.TemplateVersion{Name: name}, tell: tell}
	err := m.run(ctx, fill)
	// A step's last output may still be on its way.
	m.mu.Lock()
	m.tell = nil
	m.mu.Unlock()
	if err == nil {
		return m.version, nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return nil, trail.Call(ctx, s.Records, procedure, name, m.explain(err))
}

func (m *making) run(ctx context.Context, fill func(*making) (hostagent.ImageInfo, error)) error {
	lock, err := m.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer durable.Release(lock)
	if err := m.measure(); err != nil {
		return err
	}
	if m.draft, err = os.MkdirTemp(m.path(m.tenant), draftPrefix); err != nil {
		return err
	}
	defer os.RemoveAll(m.draft)
	info, err := fill(m)
	if err != nil {
		return err
	}
	return m.publish(ctx, info)
}

func (m *making) takeTurn(ctx context.Context) (*os.File, error) {
	if !validName.MatchString(m.tenant) {
		return nil, fmt.Errorf("the tenant %q cannot have templates", m.tenant)
	}
	if err := disk.MkdirAll(m.path(m.tenant)); err != nil {
		return nil, err
	}
	lock, err := os.Open(m.path(m.tenant))
	if err != nil {
		return nil, err
	}
	locked, err := durable.TryLock(lock)
	if err == nil && !locked {
		m.step("waiting for another of this tenant's templates")
		err = durable.Lock(ctx, lock)
	}
	if err == nil {
		err = errors.Join(m.removeIn(m.tenant, draftPrefix), m.removeIn(trashFolder, ""))
	}
	if err != nil {
		durable.Release(lock)
		return nil, err
	}
	return lock, nil
}

func (m *making) measure() error {
	all, err := m.list(m.tenant)
	if err != nil {
		return err
	}
	if len(all) >= maxVersions {
		return problem.TenantQuota.Errorf("a tenant keeps at most %d versions of templates; delete some", maxVersions)
	}
	var quota uint64
	quota, m.pull = m.Allowance(m.tenant)
	for _, version := range all {
		quota -= min(quota, version.GetSizeBytes())
	}
	if m.room = int64(min(quota, math.MaxInt64/2)); m.room == 0 {
		return images.ErrTooLarge
	}
	return freespace.Check(m.DataDir)
}

func (m *making) publish(ctx context.Context, info hostagent.ImageInfo) error {
	version, sum := m.version, hex.EncodeToString(info.ManifestSHA256)
	size, err := folderBytes(m.image())
	if err != nil {
		return err
	}
	if size += int64(proto.Size(m.recipe)); size > m.room {
		return images.ErrTooLarge
	}
	number, err := m.nextNumber()
	if err != nil {
		return err
	}
	version.Version, version.CreateTime, version.Digest = number, timestamppb.Now(), digestPrefix+sum
	version.SizeBytes, version.Packages = uint64(size), uint32(info.Packages)
	version.User, version.Directory = asText(info.User), asText(info.Directory)
	for _, variable := range info.Environment {
		version.Environment = append(version.Environment, asText(variable))
	}
	ready := filepath.Join(m.draft, "version")
	if err := disk.MkdirAll(ready); err != nil {
		return err
	}
	err = errors.Join(disk.Rename(m.image(), filepath.Join(ready, sum)), writeJSON(filepath.Join(ready, versionFile), version))
	if m.recipe != nil {
		err = errors.Join(err, writeJSON(filepath.Join(ready, recipeFile), m.recipe))
	}
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	if err := m.record(ctx, event.TemplateCreate, version); err != nil {
		return err
	}
	if err := disk.MkdirAll(m.path(m.tenant, version.GetName())); err != nil {
		return err
	}
	if err := disk.WriteFile(m.path(m.tenant, version.GetName(), lastFile), fmt.Append(nil, number)); err != nil {
		return err
	}
	return disk.Rename(ready, m.folder(m.tenant, version))
}

// folderBytes counts an image's inventory and manifest too, whose sizes its maker chooses.
func folderBytes(dir string) (total int64, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return 0, err
		}
		total += info.Size()
	}
	return total, err
}

func (m *making) nextNumber() (uint32, error) {
	text, err := os.ReadFile(m.path(m.tenant, m.version.GetName(), lastFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	last, _ := strconv.ParseUint(string(text), 10, 31) // Without it, those that are left decide.
	numbers, err := m.numbers(m.tenant, m.version.GetName())
	return max(uint32(last), append(numbers, 0)[0]) + 1, err
}

func asText(hostile string) string { return strings.ToValidUTF8(hostile, "\uFFFD") }

func writeJSON(file string, message proto.Message) error {
	text, err := protojson.Marshal(message)
	if err != nil {
		return err
	}
	return disk.WriteFile(file, text)
}

// explain gives an error its row of the table, if it has one. Others may name the host's files.
func (m *making) explain(err error) error {
	switch {
	case problem.Reason(err) != "":
		return err
	case errors.Is(err, images.ErrTooLarge):
		return problem.TenantQuota.Errorf("the template needs more than the %s that is left of the tenant's max_template_bytes; delete old versions",
			units.BytesSize(float64(m.room)))
	case errors.Is(err, images.ErrRefused):
		return problem.PolicyDenied.Errorf("%.2000s", err)
	case errors.Is(err, images.ErrInvalid), errors.Is(err, hostagent.ErrBadImage):
		return problem.Invalid.Errorf("%.2000s", err)
	case errors.Is(err, freespace.ErrLow):
		return problem.HostAtCapacity.Errorf("%v", err)
	}
	return err
}
