package find

import (
	"os"
	"path/filepath"
	"slices"
)

// place is where a server or panel writes access logs.
type place struct {
	sign string // exists only where that software is installed
	glob string
}

var places = []place{
	{"/var/log/nginx", "/var/log/nginx/*log"},
	{"/usr/local/nginx/logs", "/usr/local/nginx/logs/*log"},
	{"/usr/local/openresty/nginx/logs", "/usr/local/openresty/nginx/logs/*log"},
	{"/var/log/angie", "/var/log/angie/*log"},
	{"/var/log/apache2", "/var/log/apache2/*log"},
	{"/var/log/httpd", "/var/log/httpd/*log"},
	{"/usr/local/apache2/logs", "/usr/local/apache2/logs/*log"},
	{"/var/log/caddy", "/var/log/caddy/*log"},
	{"/var/log/lighttpd", "/var/log/lighttpd/*log"},
	{"/usr/local/lsws/logs", "/usr/local/lsws/logs/*access*log"},

	{"/var/www/vhosts/system", "/var/www/vhosts/system/*/logs/*access*log"}, // Plesk
	{"/var/log/apache2/domlogs", "/var/log/apache2/domlogs/*"},              // cPanel
	{"/var/log/nginx/domains", "/var/log/nginx/domains/*"},                  // HestiaCP, VestaCP, DirectAdmin, cPanel
	{"/var/log/apache2/domains", "/var/log/apache2/domains/*.log"},          // HestiaCP, VestaCP
	{"/var/log/httpd/domains", "/var/log/httpd/domains/*.log"},              // DirectAdmin, VestaCP
	{"/var/www/httpd-logs", "/var/www/httpd-logs/*.access.log"},             // ISPmanager
	{"/var/log/ispconfig/httpd", "/var/log/ispconfig/httpd/*/access.log"},   // ISPConfig
	{"/var/log/virtualmin", "/var/log/virtualmin/*_access_log"},             // Virtualmin
	{"/www/wwwlogs", "/www/wwwlogs/*log"},                                   // aaPanel
	{"/home/clp", "/home/*/logs/nginx/access.log"},                          // CloudPanel
	{"/usr/local/CyberCP", "/home/*/logs/*.access_log"},                     // CyberPanel
	{"/usr/local/fastpanel2", "/var/www/*/data/logs/*.access.log"},          // FASTPANEL
}

// Servers returns the globs of the web servers and panels installed under root.
func Servers(root string) []string {
	var globs []string
	for _, p := range places {
		if _, err := os.Stat(filepath.Join(root, p.sign)); err == nil {
			globs = append(globs, filepath.Join(root, p.glob))
		}
	}
	return globs
}

// IsServerGlob reports whether Servers can return this glob. Such a glob is
// wide, and its matches need MayBeAccessLog.
func IsServerGlob(root, glob string) bool {
	return slices.ContainsFunc(places, func(p place) bool { return filepath.Join(root, p.glob) == glob })
}
