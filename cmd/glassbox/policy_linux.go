package main

import (
	"github.com/glassbox/glassbox/hostagent"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// checkHostPolicy checks the settings that readPolicy leaves to a host.
func checkHostPolicy(policy *glassboxv1.Policy) error { return hostagent.CheckPolicy(policy) }
