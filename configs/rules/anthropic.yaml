# Anthropic. It supports only a list.
# Risk of "ban": the list changes a lot from month to month. Claude-User also comes
# from people's own machines, so that class only observes.
operator: anthropic
title: Anthropic
on_impostor: observe
except: [claude-code]
classes:
  - name: bot
    shared: true  # The one list covers Claude-User too.
    lists: [https://claude.com/crawling/bots.json]
    robots:
      - {name: ClaudeBot, purpose: model training}
      - {name: Claude-SearchBot, purpose: search index, indexes: true}
  - name: user
    shared: true
    accepts: [bot]
    observe_only: true
    robots: [{name: Claude-User, purpose: fetches for a person}]
examples:
  no_match: ["Claude-User (claude-code/2.0)"]
