"""`qa plan`: what a sweep would train, what that would cost, and what it could detect."""
