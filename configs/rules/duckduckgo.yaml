# DuckDuckGo. It supports only a list.
# Risk of "ban": the list is hundreds of single cloud addresses and keeps growing,
# so a new one is an impostor until the next download.
operator: duckduckgo
title: DuckDuckGo
on_impostor: observe
classes:
  - name: duckduckbot
    lists: [https://duckduckgo.com/duckduckbot.json]
    robots:
      - {name: DuckDuckBot, purpose: search index, indexes: true}
      - DuckDuckBot-Https
      - {name: DuckAssistBot, purpose: sources for answers}
examples:
  no_match: ["Mozilla/5.0 (Linux; Android 13) DuckDuckGo/5 Safari/537.36"]
