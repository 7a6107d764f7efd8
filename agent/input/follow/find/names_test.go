package find

import (
	"strings"
	"testing"
)

func TestRotatedNames(t *testing.T) {
	const (
		always = iota
		besideItsLog
		never
	)
	for name, want := range map[string]struct {
		live string
		copy int
	}{
		"access.log":                              {"access.log", never},
		"site-2.log":                              {"site-2.log", never},
		"access.log.1":                            {"access.log", always},
		"access.log.12.gz":                        {"access.log", always},
		"access.log.old":                          {"access.log", always},
		"access_log.processed.1":                  {"access_log", always},
		"access.1.log":                            {"access.log", besideItsLog},
		"192.0.2.1.log":                           {"192.0.2.log", besideItsLog},
		"access_log-20270102":                     {"access_log", besideItsLog},
		"access.log-2027010212":                   {"access.log", besideItsLog},
		"access.log-20270102-1798891741":          {"access.log", besideItsLog},
		"access.log.1798891741":                   {"access.log", besideItsLog},
		"access.log.2027_01_02.01":                {"access.log", besideItsLog},
		"access-2027-01-02T12-09-01.231.log":      {"access.log", besideItsLog},
		"access-2027-01-02T12-09-01.231-size.log": {"access.log", besideItsLog},
		"0-json.log.1":                            {"0-json.log", always},
		"0.log.20270102-120901":                   {"0.log", besideItsLog},
	} {
		got := ParseName("/logs/" + name)
		alone, beside := got.IsCopy(func(string) bool { return false }), got.IsCopy(func(string) bool { return true })
		if got.Live != "/logs/"+want.live || alone != (want.copy == always) || beside != (want.copy != never) {
			t.Errorf("%s: of %s, a copy alone %t, beside its log %t", name, got.Live, alone, beside)
		}
	}
}

func TestMayBeAccessLog(t *testing.T) {
	for want, names := range map[bool]string{
		true: `access.log access_ssl_log.processed other_vhosts_access.log shop.log terror.log error.example.com.access.log
			example.com example.zip example.com-ssl_log php.net phpmyadmin.log access.json u_ex270102.log access.log.2.gz`,
		false: `error.log error_log.1 error.log-20270102.gz ssl_error_log example.com.error.log shop-errors.log error_shop.log
			example.com-bytes_log example.com.bytes ftp.example.com-ftp_log ftpxferlog example.com.offset nginx.pid
			modsec_audit.log ssl_request_log php8.2-fpm.log php_errors.log suexec.log .access.log.swp`,
	} {
		for name := range strings.FieldsSeq(names) {
			if MayBeAccessLog("/logs/"+name) != want {
				t.Errorf("%s: want %t", name, want)
			}
		}
	}
}
