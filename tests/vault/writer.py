"""Stores numbered outputs in the vault at argv[1], printing each id once it is acknowledged."""

import sys

from sandpool.vault import Vault

if __name__ == "__main__":
    with Vault(sys.argv[1]) as vault:
        for n in range(int(sys.argv[2])):
            sys.stdout.write(vault.store(f"output {n}\n" * 300).output_id + "\n")
            sys.stdout.flush()
