package glassbox

import (
	"context"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// GetStorage counts the tenant's templates, paused sessions, snapshots and volumes against their quotas.
func (c *Client) GetStorage(ctx context.Context) ([]*glassboxv1.Storage, error) {
	got, err := c.Storage.GetStorage(ctx, &glassboxv1.GetStorageRequest{})
	return got.GetKinds(), err
}
