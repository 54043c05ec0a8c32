from opwright.codegen.cli.main import script

script()
