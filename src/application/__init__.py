"""The services that carry out the domain's decisions, through ports."""
