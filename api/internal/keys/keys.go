// Package keys makes, checks and revokes API keys. A secret is 256 random
// bits, so a plain hash of it is all that needs storing. Each change is in the
// tenant's stream of the ledger.
package keys

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/api/internal/store"
	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// A secret is this prefix, the key's id, "_" and the random part.
const prefix = "gbx_"

// Why a secret is refused.
var (
	ErrUnknown = errors.New("unknown_key")
	ErrExpired = errors.New("expired_key")
	ErrRevoked = errors.New("revoked_key")
)

// Service is the KeyService, for the tenant of the caller in each context.
type Service struct {
	Store   *store.Store
	Records *ledger.Ledger
}

func randomHex(size int) string {
	random := make([]byte, size)
	rand.Read(random)
	return hex.EncodeToString(random)
}

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// Check returns the key that a secret names, even if it then refuses it.
func (s *Service) Check(ctx context.Context, secret string) (*glassboxv1.Key, error) {
	id, _, _ := strings.Cut(strings.TrimPrefix(secret, prefix), "_")
	key, err := s.Store.Key(ctx, id)
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return nil, err
	case subtle.ConstantTimeCompare(key.SecretHash, hash(secret)) != 1:
		return key.Key, ErrUnknown
	}
	return key.Key, lapse(key.Key)
}

// Recheck is Check for a key whose secret was shown before.
func (s *Service) Recheck(ctx context.Context, id string) (*glassboxv1.Key, error) {
	key, err := s.Store.Key(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrUnknown
	} else if err != nil {
		return nil, err
	}
	return key.Key, lapse(key.Key)
}

func lapse(key *glassboxv1.Key) error {
	switch {
	case key.GetRevokeTime() != nil:
		return ErrRevoked
	case key.GetExpireTime() != nil && time.Now().After(key.GetExpireTime().AsTime()):
		return ErrExpired
	}
	return nil
}

// CreateKey records the key before it works.
func (s *Service) CreateKey(ctx context.Context, request *glassboxv1.CreateKeyRequest) (*glassboxv1.CreateKeyResponse, error) {
	now := time.Now()
	key := &glassboxv1.Key{
		Id: randomHex(8), Tenant: caller.Of(ctx).GetTenant(), Name: request.GetName(), Roles: request.GetRoles(), CreateTime: timestamppb.New(now),
	}
	if len(key.Roles) == 0 {
		key.Roles = []glassboxv1.Role{glassboxv1.Role_ROLE_RUN, glassboxv1.Role_ROLE_AUDIT}
	}
	if lifetime := request.GetLifetime(); lifetime != nil {
		key.ExpireTime = timestamppb.New(now.Add(lifetime.AsDuration()))
	}
	// Or an admin's key could outlast its expiry through another.
	if id := caller.Of(ctx).GetKeyId(); id != "" {
		maker, err := s.Store.Key(ctx, id)
		if err != nil {
			return nil, err
		}
		if latest := maker.GetExpireTime(); latest != nil && (key.ExpireTime == nil || key.ExpireTime.AsTime().After(latest.AsTime())) {
			key.ExpireTime = latest
		}
	}
	if err := trail.Call(ctx, s.Records, glassboxv1connect.KeyServiceCreateKeyProcedure, key.GetId(), nil); err != nil {
		return nil, err
	}
	secret := prefix + key.GetId() + "_" + randomHex(32)
	return &glassboxv1.CreateKeyResponse{Key: key, Secret: secret}, s.Store.PutKey(ctx, store.Key{Key: key, SecretHash: hash(secret)})
}

// ListKeys lists every tenant's keys for a caller that names none.
func (s *Service) ListKeys(ctx context.Context, _ *glassboxv1.ListKeysRequest) (*glassboxv1.ListKeysResponse, error) {
	keys, err := s.Store.Keys(ctx, caller.Of(ctx).GetTenant())
	response := &glassboxv1.ListKeysResponse{}
	for _, key := range keys {
		response.Keys = append(response.Keys, key.Key)
	}
	return response, err
}

// RevokeKey takes effect before it is recorded: it must work on a full ledger.
func (s *Service) RevokeKey(ctx context.Context, request *glassboxv1.RevokeKeyRequest) (*glassboxv1.RevokeKeyResponse, error) {
	key, err := s.Store.Key(ctx, request.GetKeyId())
	if errors.Is(err, store.ErrNotFound) || err == nil && key.GetTenant() != caller.Of(ctx).GetTenant() {
		err = problem.Missing("key", request.GetKeyId())
	}
	if err == nil && key.GetRevokeTime() == nil {
		key.RevokeTime = timestamppb.Now()
		err = s.Store.PutKey(ctx, key)
	}
	return &glassboxv1.RevokeKeyResponse{Key: key.Key}, trail.Call(ctx, s.Records, glassboxv1connect.KeyServiceRevokeKeyProcedure, request.GetKeyId(), err)
}
