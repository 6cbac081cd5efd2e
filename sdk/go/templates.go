package glassbox

import (
	"context"
	"errors"
	"io"

	"github.com/glassbox/glassbox/internal/recipe"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ReadRecipe reads a recipe's YAML file, with the files beside it that it names.
func ReadRecipe(file string) (*glassboxv1.Recipe, error) { return recipe.Read(file) }

// CreateTemplate makes a template's next version, and waits for it. progress,
// if not nil, gets each step and its output, which is the guest's and hostile.
func (c *Client) CreateTemplate(
	ctx context.Context, request *glassboxv1.CreateTemplateRequest, progress func(*glassboxv1.CreateTemplateResponse),
) (*glassboxv1.TemplateVersion, error) {
	stream, err := c.Templates.CreateTemplate(ctx, request)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var made *glassboxv1.TemplateVersion
	for stream.Receive() {
		if message := stream.Msg(); message.GetTemplate() != nil {
			made = message.GetTemplate()
		} else if progress != nil {
			progress(message)
		}
	}
	if made != nil {
		return made, nil
	}
	if err := stream.Err(); err != nil {
		return nil, err
	}
	return nil, &Error{Reason: ReasonUnreachable, Fault: glassboxv1.Fault_FAULT_PLATFORM, Message: "the answer ended without a template"}
}

// UploadTemplate makes a template's next version from a `docker save` file or
// a tar of an OCI layout, plain or gzipped.
func (c *Client) UploadTemplate(ctx context.Context, name string, archive io.Reader) (*glassboxv1.TemplateVersion, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Templates.UploadTemplate(ctx)
	if err != nil {
		return nil, err
	}
	err = stream.Send(&glassboxv1.UploadTemplateRequest{Name: name})
	for buffer, ended := make([]byte, chunkSize), false; err == nil && !ended; {
		var n int
		n, err = archive.Read(buffer)
		if ended = errors.Is(err, io.EOF); err == nil || ended {
			err = stream.Send(&glassboxv1.UploadTemplateRequest{Data: buffer[:n], End: ended})
		}
	}
	response, answer := stream.CloseAndReceive()
	// Send gives io.EOF when the server has answered early.
	if err == nil || errors.Is(err, io.EOF) && answer != nil {
		return response.GetTemplate(), answer
	}
	return nil, err
}
