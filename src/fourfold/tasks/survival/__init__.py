"""Time to an event: the risk that it comes by a horizon, where some people are lost to follow-up before then."""
