import click


@click.command("cache")
@click.option("--clear", is_flag=True, help="Remove all cached features. No run folder needs them.")
@click.option("--cache-dir", metavar="FOLDER", help="Also LABELCLEAN_CACHE_DIR.")
def command(clear: bool, cache_dir: str | None) -> None:
    """Show or clear the cache of features. LABELCLEAN_CACHE_GB sets its limit."""
    from labelclean.cache import Cache

    cache = Cache(cache_dir)
    if clear:
        cache.trim(-1)
    click.echo(f"{cache.folder}: {cache.size() / 1e9:.2f} GB of {cache.limit / 1e9:g} GB")
