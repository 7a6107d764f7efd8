# Ahrefs.
# Risk of "ban": low. A site audit that fails both checks may still be one you ordered.
# No canary is shipped, so the general witnesses test the resolver. "ban" needs a canary.
operator: ahrefs
title: Ahrefs
on_impostor: observe
classes:
  - name: ahrefsbot
    hosts: ["*.ahrefs.com", "*.ahrefs.net"]
    lists: [https://api.ahrefs.com/v3/public/crawler-ip-ranges]
    robots:
      - {name: AhrefsBot, purpose: link index}
      - {name: AhrefsSiteAudit, purpose: site audits}
