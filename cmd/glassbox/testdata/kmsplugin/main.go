// Command kmsplugin is a sigstore KMS plug-in for tests. SCHEME://FILE names an
// ECDSA key in FILE, or in FILE.VERSION if a version is asked for.
package main

import (
	"crypto"
	"io"
	"os"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin/handler"
)

// plugin has only the methods that Glassbox may call.
type plugin struct {
	kms.SignerVerifier
	key signature.Signer
}

func (p plugin) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return p.key.PublicKey()
}

func (p plugin) SignMessage(message io.Reader, options ...signature.SignOption) ([]byte, error) {
	return p.key.SignMessage(message, options...)
}

func serve() error {
	args, err := handler.GetPluginArgs(os.Args)
	if err != nil {
		return err
	}
	file := args.InitOptions.KeyResourceID
	if version := args.InitOptions.RPCOptions.KeyVersion; version != nil && *version != "" {
		file += "." + *version
	}
	key, err := signature.LoadSignerFromPEMFile(file, args.InitOptions.HashFunc, cryptoutils.SkipPassword)
	if err != nil {
		return err
	}
	_, err = handler.Dispatch(os.Stdout, os.Stdin, args, plugin{key: key})
	return err
}

func main() {
	if err := serve(); err != nil {
		_ = handler.WriteErrorResponse(os.Stdout, err) // The caller reports no answer as well.
		os.Exit(1)
	}
}
