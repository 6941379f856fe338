package faults

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// A tlsFront ends TLS before a PostgreSQL server.
type tlsFront struct {
	dsn      string
	rootFile string
	config   atomic.Pointer[tls.Config]
}

func newTLSFront(t *testing.T, dsn string) *tlsFront {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	f := &tlsFront{rootFile: filepath.Join(t.TempDir(), "root.crt")}
	config := selfSigned(t)
	f.config.Store(config)
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: config.Certificates[0].Certificate[0]})
	rig.Must(t, os.WriteFile(f.rootFile, root, 0o600))

	u, err := url.Parse(dsn)
	rig.Must(t, err)
	server := u.Host
	u.Host = listener.Addr().String()
	u.RawQuery = url.Values{"sslmode": {"verify-full"}, "sslrootcert": {f.rootFile}}.Encode()
	f.dsn = u.String()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go f.serve(client, server)
		}
	}()
	return f
}

// serve ignores errors, since the client reports them.
func (f *tlsFront) serve(client net.Conn, addr string) {
	defer client.Close()
	var sslRequest [8]byte
	_, _ = io.ReadFull(client, sslRequest[:])
	_, _ = client.Write([]byte("S"))
	secure := tls.Server(client, f.config.Load())
	if secure.Handshake() != nil {
		_, _ = io.Copy(io.Discard, client) // closing first could reset the link before the client has read why
		return
	}
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(secure, server) }()
	_, _ = io.Copy(server, secure)
}

func selfSigned(t *testing.T) *tls.Config {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	rig.Must(t, err)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
}

func TestBadCertificateIsNoOutage(t *testing.T) {
	wantClientCertificate := func(version uint16) func(*testing.T, *tlsFront) {
		return func(_ *testing.T, f *tlsFront) {
			config := f.config.Load().Clone()
			config.ClientAuth = tls.RequireAndVerifyClientCert
			config.MaxVersion = version
			f.config.Store(config)
		}
	}
	faults := map[string]func(*testing.T, *tlsFront){
		"the server's":          func(t *testing.T, f *tlsFront) { f.config.Store(selfSigned(t)) },
		"the client's":          wantClientCertificate(tls.VersionTLS13),
		"the client's, TLS 1.2": wantClientCertificate(tls.VersionTLS12),
		"a missing file":        func(t *testing.T, f *tlsFront) { rig.Must(t, os.Remove(f.rootFile)) },
	}
	pg := rig.New(t, prices)
	for _, driver := range rig.Drivers {
		for name, fault := range faults {
			t.Run(driver+"/"+name, func(t *testing.T) {
				front := newTLSFront(t, pg.DSN)
				dialEachTime := sqlcollapse.Config{Pool: sqlcollapse.Pool{MaxOpen: 2, MaxLifetime: time.Nanosecond}}
				db, c := rig.Open(t, driver, front.dsn, dialEachTime)
				k := keeper{t, db, c}
				rig.Must(t, k.read(0))
				fault(t, front)
				if err := k.read(0); err == nil {
					t.Errorf("got the cached row, want the error %v", db.Ping())
				}
			})
		}
	}
}
