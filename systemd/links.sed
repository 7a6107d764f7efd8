# Installed, the pages lie together in share/doc/spoofwall, and configs/ is share/spoofwall.
s#\]\((docs/|\.\./)([^/)]+\))#](\2#g
s#\]\((\.\./)?configs/#](@shared@/#g
# A link into the source tree becomes its text.
s#\[([^]]*)\]\((\.\./|agent/|firewall/|lab/|rules/|systemd/|\.ci/)[^)]*\)#\1#g
s#@shared@#../../spoofwall#g
