# Common Crawl.
# Risk of "ban": its IPv6 addresses have no reverse names, so without the list
# (offline, or never downloaded) the real robot is an impostor there.
# No canary is shipped, so the general witnesses test the resolver. "ban" needs a canary.
operator: commoncrawl
title: Common Crawl
on_impostor: observe
classes:
  - name: ccbot
    hosts: ["*.crawl.commoncrawl.org"]
    lists: [https://index.commoncrawl.org/ccbot.json]
    robots:
      - {name: CCBot, purpose: open web archive}
