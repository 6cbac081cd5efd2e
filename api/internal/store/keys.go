package store

import (
	"context"
	"database/sql"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Key is an API key, with the hash of its secret.
type Key struct {
	*glassboxv1.Key
	SecretHash []byte
}

func scanKey(rows *sql.Rows) (Key, error) {
	key := Key{Key: &glassboxv1.Key{}}
	err := rows.Scan(&key.SecretHash, body{key.Key})
	return key, err
}

// PutKey adds a key, or replaces its description.
func (s *Store) PutKey(ctx context.Context, key Key) error {
	_, err := s.durable.ExecContext(ctx, `INSERT INTO keys VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body`,
		key.GetId(), key.GetTenant(), key.SecretHash, body{key.Key})
	return err
}

// Key finds a key of any tenant.
func (s *Store) Key(ctx context.Context, id string) (Key, error) {
	return first(collect(ctx, s.quick, scanKey, `SELECT secret_hash, body FROM keys WHERE id = ?`, id))
}

// Keys lists a tenant's keys, or with "" everyone's, oldest first.
func (s *Store) Keys(ctx context.Context, tenant string) ([]Key, error) {
	return collect(ctx, s.quick, scanKey, `SELECT secret_hash, body FROM keys WHERE ?1 IN ('', tenant) ORDER BY rowid`, tenant)
}
