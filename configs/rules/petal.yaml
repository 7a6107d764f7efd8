# Huawei's Petal Search. It supports only DNS.
# Risk of "ban": it has crawled from a domain that its documentation did not name.
# No canary is shipped, so the general witnesses test the resolver. "ban" needs a canary.
operator: petal
title: Petal Search
on_impostor: observe
classes:
  - name: petalbot
    hosts: ["*.petalsearch.com", "*.aspiegel.com"]
    robots:
      - {name: PetalBot, purpose: search index, indexes: true}
      - AspiegelBot
