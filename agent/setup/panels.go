package setup

import "regexp"

var (
	// panelPaths are where Plesk, HestiaCP and VestaCP, ISPmanager, ISPConfig,
	// aaPanel, cPanel and DirectAdmin write their files.
	panelPaths = regexp.MustCompile(`/plesk\.conf\.d/|^/var/www/vhosts/system/|^/home/[^/]+/conf/web/|^/etc/(nginx|apache2|httpd/conf)/vhosts/|` +
		`\.vhost$|^/www/server/panel/|^/etc/apache2/conf/httpd\.conf$|^/etc/nginx/conf\.d/users/|^/usr/local/directadmin/`)
	generatedComment = regexp.MustCompile(`(?im)^\s*#.*(do not (edit|modify)|auto(matically)?[ -]?generated|generated automatically|` +
		`will be overwritten|(ansible|puppet|salt)[ _]managed|managed by (ansible|puppet|salt|chef))`)
)

// isGenerated reports whether another program would overwrite an edit.
func (f *draftFile) isGenerated() bool {
	const head = 1500
	return panelPaths.MatchString(f.Path) || generatedComment.MatchString(f.before.text[:min(len(f.before.text), head)])
}

// editable returns a file of the server's own that is about to gain a statement.
// For a generated one it returns nil, and says what its template needs.
func (s *server) editable(path, statement, where string) *draftFile {
	f := s.draft.file(path)
	if f.isGenerated() {
		s.plan.notef("%s is generated, so it is left alone. In its template, put this %s:\n    %s", f.Path, where, statement)
		return nil
	}
	s.edited = append(s.edited, f.Path)
	return f
}
