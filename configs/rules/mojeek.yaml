# Mojeek.
# Risk of "ban": low, but its few addresses make a canary easy to outlive.
# No canary is shipped, so the general witnesses test the resolver. "ban" needs a canary.
operator: mojeek
title: Mojeek
on_impostor: observe
classes:
  - name: mojeekbot
    hosts: ["*.mojeek.com"]
    lists: [https://www.mojeek.com/mojeekbot.json]
    robots:
      - {name: MojeekBot, purpose: search index, indexes: true}
