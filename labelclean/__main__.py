from labelclean.cli import main

main(prog_name="labelclean")
