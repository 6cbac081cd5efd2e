package glassbox_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	glassbox "github.com/glassbox/glassbox/sdk/go"
)

// This runs a program in a new session, and keeps the evidence. It needs a
// server, with GLASSBOX_URL and GLASSBOX_API_KEY set.
func Example() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	client, err := glassbox.New(glassbox.Config{})
	check(err)
	created, err := client.CreateSession(ctx, &glassboxv1.CreateSessionRequest{Labels: map[string]string{"job": "example"}})
	check(err)
	id := created.Session.Id

	started, err := client.Executions.StartExecution(ctx, &glassboxv1.StartExecutionRequest{SessionId: id, Argv: []string{"python3"}, Stdin: true})
	check(err)
	stdin := client.Stdin(ctx, started.Execution.Id)
	_, err = io.WriteString(stdin, "print(6*7)\n")
	check(err)
	check(stdin.Close())
	result, err := client.Output(ctx, started.Execution.Id, os.Stdout, os.Stderr)
	check(err)
	fmt.Println(result.Reason, result.GetExitCode())

	destroyed, err := client.DestroySession(ctx, id)
	check(err)
	check(os.WriteFile("example.receipt", []byte(destroyed.Receipt), 0o644))
	check(client.SaveBundle(ctx, id, "example.zip"))
}
