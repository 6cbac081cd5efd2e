package guestkernel

import (
	"github.com/glassbox/glassbox/collectors/guestkernel/internal/sensitive"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// DefaultSensitivePaths returns the paths and names whose reading is always
// recorded. An entry /proc/*/NAME covers that file of every other process.
func DefaultSensitivePaths() []string {
	return []string{
		"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd",
		"/etc/sudoers", "/etc/sudoers.d", "/etc/ssh", "/etc/ssl/private", "/run/secrets",
		"/proc/*/environ", "/proc/*/mem",
		".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", "gcloud/credentials.db",
		"application_default_credentials.json", "gh/hosts.yml",
		".env", ".env.local", ".env.production", ".netrc", ".git-credentials", ".npmrc", ".pypirc",
		".pgpass", ".vault-token", ".bash_history", "id_rsa", "id_ecdsa", "id_ed25519",
	}
}

// CheckPolicy says why the sensor could not apply a policy.
func CheckPolicy(policy *glassboxv1.Policy) error {
	_, err := sensitiveList(policy)
	return err
}

func sensitiveList(policy *glassboxv1.Policy) (*sensitive.List, error) {
	return sensitive.New(append(DefaultSensitivePaths(), policy.GetReads().GetSensitive()...))
}
