# Perplexity. It supports only lists.
# Risk of "ban": the lists are tiny and rarely updated, so they may be incomplete.
operator: perplexity
title: Perplexity
on_impostor: observe
classes:
  - name: bot
    lists: [https://www.perplexity.ai/perplexitybot.json]
    robots: [{name: PerplexityBot, purpose: search index, indexes: true}]
  - name: user
    shared: true
    lists: [https://www.perplexity.ai/perplexity-user.json]
    robots: [{name: Perplexity-User, purpose: fetches for a person}]
