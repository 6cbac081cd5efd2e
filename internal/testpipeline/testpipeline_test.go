//go:build linux

package testpipeline_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/glassbox/glassbox/internal/testpipeline"
)

func TestAMissingServerSaysHowToInstallIt(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	_, noKafka := testpipeline.StartKafka(t.TempDir())
	_, noClickHouse := testpipeline.StartClickHouse(t.TempDir())
	for _, err := range []error{noKafka, noClickHouse} {
		if err == nil || !strings.Contains(err.Error(), "scripts/setup.sh pipeline") {
			t.Errorf("got %v, want the remedy", err)
		}
	}
}

func TestServersAskForLoginsAndKeepDataThroughAKill(t *testing.T) {
	if os.Getenv("GLASSBOX_TEST_VM") == "" {
		t.Skip("needs Kafka and ClickHouse; run `make test`")
	}
	t.Run("Kafka", testKafka)
	t.Run("ClickHouse", testClickHouse)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testKafka(t *testing.T) {
	t.Parallel()
	broker, err := testpipeline.StartKafka(t.TempDir())
	check(t, err)
	defer broker.Kill()

	authority, err := os.ReadFile(broker.CAFile)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	for password, right := range map[string]bool{broker.Password: true, "wrong": false} {
		sha256, err := scram.Mechanism(scram.SHA256, broker.User, password)
		check(t, err)
		sha512, err := scram.Mechanism(scram.SHA512, broker.User, password)
		check(t, err)
		for _, login := range []sasl.Mechanism{plain.Mechanism{Username: broker.User, Password: password}, sha256, sha512} {
			dialer := kafka.Dialer{TLS: &tls.Config{RootCAs: roots}, SASLMechanism: login}
			conn, err := dialer.DialContext(t.Context(), "tcp", broker.SecureAddress)
			if err == nil {
				conn.Close()
			}
			if right && err != nil || !right && !errors.Is(err, kafka.SASLAuthenticationFailed) {
				t.Errorf("%s with password %q: %v", login.Name(), password, err)
			}
		}
	}

	// A broker names itself leader a moment before it serves the partition.
	onTopic := func(do func(*kafka.Conn) error) {
		t.Helper()
		for range 200 {
			var conn *kafka.Conn
			if conn, err = kafka.DialLeader(t.Context(), "tcp", broker.Address, "topic", 0); err == nil {
				err = errors.Join(conn.SetDeadline(time.Now().Add(time.Minute)), do(conn), conn.Close())
			}
			if !errors.Is(err, kafka.NotLeaderForPartition) && !errors.Is(err, kafka.UnknownTopicOrPartition) {
				break
			}
			time.Sleep(50 * time.Millisecond)
		}
		check(t, err)
	}
	onTopic(func(conn *kafka.Conn) error {
		_, err := conn.Write([]byte("kept"))
		return err
	})
	broker.Kill()
	if _, err := kafka.DialContext(t.Context(), "tcp", broker.Address); err == nil {
		t.Fatal("the killed broker still answers")
	}
	check(t, broker.Restart())
	var message kafka.Message
	onTopic(func(conn *kafka.Conn) (err error) {
		message, err = conn.ReadMessage(1 << 10)
		return err
	})
	if string(message.Value) != "kept" {
		t.Errorf("read %q after the restart", message.Value)
	}
}

func testClickHouse(t *testing.T) {
	t.Parallel()
	server, err := testpipeline.StartClickHouse(t.TempDir())
	check(t, err)
	defer server.Kill()

	run := func(password, sql string) error {
		conn, err := clickhouse.Open(&clickhouse.Options{
			Addr: []string{server.Address}, Auth: clickhouse.Auth{Username: server.User, Password: password},
		})
		check(t, err)
		defer conn.Close()
		return conn.Exec(t.Context(), sql)
	}
	if run("wrong", "SELECT 1") == nil {
		t.Error("a wrong password was let in")
	}
	check(t, run(server.Password, "CREATE DATABASE d"))
	check(t, run(server.Password, "CREATE TABLE d.t ENGINE MergeTree ORDER BY s AS SELECT 'kept' AS s"))
	for _, end := range []func(){server.Kill, server.Stop} {
		end()
		if _, err := server.Query("SELECT 1"); err == nil {
			t.Fatal("the ended server still answers")
		}
		check(t, server.Restart())
		if got, err := server.Query("SELECT s FROM d.t"); got != "kept" {
			t.Errorf("read %q after the restart: %v", got, err)
		}
	}
}
