"""Loss recovery of one connection, after section 9 of the OCP Falcon specification, Rev 0.9.

The functions touch nothing but their arguments, and use only integers, so the fabric simulator
compiles them as they are. Times may be in any one unit. Sequence numbers (PSNs) and times do not
wrap here: the wire carries their low bits.
"""
