"""Offline evaluation of ranking methods: metrics, protocols, reports and the site simulator."""
