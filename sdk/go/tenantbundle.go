package glassbox

import (
	"context"
	"io"
	"net/http"

	"connectrpc.com/connect"
)

// WriteTenantBundle writes the bundle of the tenant's own stream, which lists
// its sessions. It needs the audit role.
func (c *Client) WriteTenantBundle(ctx context.Context, w io.Writer) error {
	const maxRefusal = 64 << 10
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server.JoinPath("v1/tenant/bundle").String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.key)
	for retries := (retrier{attempts: c.attempts}); ; {
		response, err := c.web.Do(request)
		if err != nil {
			return explain(ctx, c.server.Redacted(), connect.NewError(connect.CodeUnavailable, err))
		}
		body := response.Body
		if response.StatusCode == http.StatusOK {
			_, err := io.Copy(w, body)
			body.Close()
			return err
		}
		response.Body = io.NopCloser(io.LimitReader(body, maxRefusal))
		refused := refusal(response)
		body.Close()
		if err := retries.wait(ctx, explain(ctx, c.server.Redacted(), refused)); err != nil {
			return err
		}
	}
}
