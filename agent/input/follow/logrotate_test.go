package follow

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"spoofwall/lab/need"
)

const nginxConfig = `daemon off; worker_processes 2; pid DIR/nginx.pid; error_log DIR/error.log;
events {}
http {
	client_body_temp_path DIR; proxy_temp_path DIR; fastcgi_temp_path DIR; uwsgi_temp_path DIR; scgi_temp_path DIR;
	access_log DIR/logs/access.log;
	keepalive_requests 1000000000;
	server { listen ADDRESS; return 204; }
}`

// startNginx returns the URL of a server that logs to dir/logs/access.log.
func startNginx(t *testing.T, dir string) (url string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	check(t, err)
	defer socket.Close()

	config := strings.NewReplacer("DIR", dir, "ADDRESS", listener.Addr().String()).Replace(nginxConfig)
	if os.Getuid() == 0 {
		config = "user root; " + config // the workers reopen the log in a private directory
	}
	write(t, filepath.Join(dir, "nginx.conf"), config)
	cmd := exec.Command(need.Program(t, "nginx"), "-e", filepath.Join(dir, "error.log"), "-c", filepath.Join(dir, "nginx.conf"))
	// Handing over the socket leaves no moment for another test to take the port.
	cmd.ExtraFiles, cmd.Env = []*os.File{socket}, []string{"NGINX=3;"}
	check(t, cmd.Start())
	check(t, syscall.SetNonblock(int(socket.Fd()), true))
	stop = sync.OnceFunc(func() {
		check(t, cmd.Process.Signal(syscall.SIGQUIT))
		check(t, cmd.Wait())
	})
	t.Cleanup(stop)
	return "http://" + listener.Addr().String(), stop
}

// load sends numbered requests until the returned function is called.
func load(t *testing.T, url string, served *atomic.Int64) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4}}
	var clients sync.WaitGroup
	for c := range 4 {
		clients.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				response, err := client.Get(fmt.Sprintf("%s/%d/%d", url, c, n))
				if err != nil {
					t.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
				served.Add(1)
			}
		})
	}
	stop = func() {
		cancel()
		clients.Wait()
		client.CloseIdleConnections()
	}
	t.Cleanup(stop)
	return stop
}

func TestHundredRotationsOfNginxUnderLoad(t *testing.T) {
	for mode, directives := range map[string]string{
		"create":       "create\npostrotate\nkill -USR1 $(cat DIR/nginx.pid)\nendscript",
		"copytruncate": "copytruncate",
	} {
		t.Run(mode, func(t *testing.T) {
			logrotate, dir := need.Program(t, "logrotate"), t.TempDir()
			log, config := filepath.Join(dir, "logs", "access.log"), filepath.Join(dir, "logrotate.conf")
			write(t, log)
			write(t, config, log+" {", "rotate 200", strings.ReplaceAll(directives, "DIR", dir), "}")
			r := follow(t, log+"*")
			url, stopNginx := startNginx(t, dir)
			var served atomic.Int64
			stopLoad := load(t, url, &served)
			for range 100 {
				goal := served.Load() + 100
				r.until("requests", func() bool { return served.Load() >= goal })
				if out, err := exec.Command(logrotate, "--force", "--state", filepath.Join(dir, "state"), config).CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, out)
				}
			}
			stopLoad()
			stopNginx()

			files, err := filepath.Glob(log + "*")
			check(t, err)
			equal(t, len(files), 101)
			var onDisk []string
			for _, name := range files {
				text, err := os.ReadFile(name)
				check(t, err)
				whole := strings.Split(string(text), "\n")
				onDisk = append(onDisk, whole[:len(whole)-1]...)
			}
			r.settled(len(onDisk))
			seen := map[string]bool{}
			for _, line := range r.got() {
				if seen[line] || strings.Count(line, `"`) != 6 || !strings.HasPrefix(line, "127.0.0.1 ") {
					t.Fatalf("repeated or cut: %q", line)
				}
				seen[line] = true
			}
			for _, line := range onDisk {
				if !seen[line] {
					t.Fatalf("lost: %q", line)
				}
			}
			if mode == "create" {
				equal(t, int64(len(seen)), served.Load())
			}
			t.Logf("%d served, %d on disk, %d delivered", served.Load(), len(onDisk), len(seen))
		})
	}
}
