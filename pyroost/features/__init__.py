"""JOINED"""
