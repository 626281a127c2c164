"""The attempts in a take: where their bounds come from, what is left out of them, and how reviewers judged them."""
