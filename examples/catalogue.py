"""Name the product in each photo, or say "unknown".

    python examples/catalogue.py shop.attn products/ photo.jpg ...

A product is one picture, products/NAME.jpg, or a folder of pictures, products/NAME/. The index follows that
folder, so later runs describe only the pictures that are new.
"""

import argparse
import os
import sys
from pathlib import Path

from attnindex import ImageError, Index


def sync_products(index: Index, products: Path) -> None:
    """Bring the index up to date, and give each picture the name of its product."""
    for source, reason in index.sync(products, prune=True).failed:
        print(f"skipped {source}: {reason}", file=sys.stderr)
    with index.transaction():
        for key in index:
            if Path(key).is_relative_to(products):
                first, *below = Path(key).relative_to(products).parts
                name = first if below else Path(first).stem
                if index.get(key).metadata.get("product") != name:
                    index.update(key, {"product": name})


def product_in(index: Index, photo: str) -> str:
    # Without `verified`, an unknown object would get the name of the product that looks most like it.
    hits = index.query(photo, k=1, verified=True)
    return hits[0].metadata.get("product", hits[0].key) if hits else "unknown"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("index")
    parser.add_argument("products", type=os.path.abspath)
    parser.add_argument("photos", nargs="*")
    arguments = parser.parse_args()
    with Index.open(arguments.index) as index:
        sync_products(index, Path(arguments.products))
        for photo in arguments.photos:
            try:
                print(f"{photo}: {product_in(index, photo)}")
            except ImageError as error:
                print(error, file=sys.stderr)


if __name__ == "__main__":
    main()
