"""Connection classes that follow the primary through a failover or a cluster reconfiguration."""
