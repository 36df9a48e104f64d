"""A file is a spare only if its keeper holds all of it, over generated files whose contents are known."""

import io
from typing import NamedTuple

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageDraw, ImageFilter, PngImagePlugin

from tests.support.imaging import swapped_profile
from tests.support.versions import CUP, PHOTOS, reopened, saved

pytestmark = [pytest.mark.prebuilt, pytest.mark.slow]

PHOTO = CUP.crop((100, 0, 500, 304))
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">{}</rdf:RDF></x:xmpmeta>'
)
RATING = '<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="5"/>'
METADATA = "date", "place", "caption", "rating"
EXTRAS = {
    "JPEG": (*METADATA, "frames", "clip"),
    "PNG": (*METADATA, "alpha", "frames", "clip"),
    "WEBP": (*METADATA, "alpha", "frames", "clip"),
    "TIFF": ("caption", "rating", "alpha", "frames", "depth"),
}


class Recipe(NamedTuple):
    """JPEG is the one lossy format here."""

    format: str
    is_small: bool
    extras: frozenset[str]

    @classmethod
    def draw(cls, random):
        format = str(random.choice(list(EXTRAS)))
        return cls(
            format,
            random.random() < 0.4,
            frozenset(each for each in EXTRAS[format] if random.random() < 0.25),
        )

    def holds(self, other):
        is_exact = self.format != "JPEG" or other.format == "JPEG"
        has_pixels = self.is_small < other.is_small or (self.is_small == other.is_small and is_exact)
        return has_pixels and self.extras >= other.extras

    def encode(self):
        picture = cut_out(PHOTO) if "alpha" in self.extras else on_white(cut_out(PHOTO))
        picture = picture.reduce(1 + self.is_small)
        frames = [
            picture,
            *[PHOTOS[2].convert(picture.mode).resize(picture.size)] * ("frames" in self.extras),
        ]
        xmp = XMP.format(RATING).encode() * ("rating" in self.extras)
        if self.format == "TIFF":
            return self._tiff(frames, xmp)
        (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", xmp.decode())
        options = {"save_all": True, "append_images": frames[1:]} if frames[1:] else {}
        format = "MPO" if options and self.format == "JPEG" else self.format
        content = saved(
            picture, format, exif=exif(*self.extras), xmp=xmp, pnginfo=text, lossless=True, **options
        )
        return content + b"\0\0\0\x18ftypmp42 a clip" * ("clip" in self.extras)

    def _tiff(self, frames, xmp):
        tags = [(700, "B", len(xmp), xmp, True)] if xmp else []
        caption = "Grandfather's cup" if "caption" in self.extras else None
        with tifffile.TiffWriter(file := io.BytesIO()) as writer:
            for samples in map(np.asarray, frames):
                if "depth" in self.extras:
                    samples = samples * np.uint16(256) + np.random.default_rng(0).integers(
                        256, size=samples.shape, dtype=np.uint16
                    )
                writer.write(samples, description=caption, extratags=tags, metadata=None, software=False)
        return file.getvalue()


def cut_out(picture, margin=12):
    mask = Image.new("L", picture.size)
    ImageDraw.Draw(mask).rounded_rectangle((0, 0, picture.width, picture.height), 4 * margin, 255)
    return Image.merge("RGBA", [*picture.split(), mask])


def on_white(picture):
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def exif(*names):
    tags = Image.Exif()
    if "date" in names:
        tags.get_ifd(0x8769)[0x9003] = "1987:06:05 12:00:00"
    if "place" in names:
        tags.get_ifd(0x8825).update({1: "N", 2: (48.0, 51.0, 30.0)})
    if "caption" in names:
        tags[0x010E] = "Grandfather's cup"
    return tags.tobytes()


@pytest.mark.parametrize("seed", range(12))
def test_a_spare_is_held_by_its_keeper_and_a_plainly_held_file_is_a_spare(new, seed):
    random = np.random.default_rng(seed)
    recipes = {
        str(number): each for number, each in enumerate(dict.fromkeys(Recipe.draw(random) for _ in range(6)))
    }
    groups = new({key: recipe.encode() for key, recipe in recipes.items()}).duplicates()
    for keeper, *spares in groups:
        assert all(recipes[keeper].holds(recipes[spare]) for spare in spares), recipes
    # Further frames and deep samples are shown to be held only where they are coded alike. In a JPEG,
    # a clip and the frames before it count as one.
    kept = [recipe for key, recipe in recipes.items() if key not in groups.reasons]
    kept = [each for each in kept if not (each.format == "JPEG" and each.extras >= {"frames", "clip"})]
    plain = [recipe for recipe in kept if not recipe.extras & {"frames", "depth"}]
    assert not [(keeper, each) for each in plain for keeper in kept if keeper != each and keeper.holds(each)]


def with_segment(content, marker, payload):
    return content[:2] + bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload + content[2:]


def with_text(picture, keyword, text):
    (chunks := PngImagePlugin.PngInfo()).add_text(keyword, text, zip=True)
    return saved(picture, "PNG", pnginfo=chunks)


def heic(picture, *more, **options):
    file = pytest.importorskip("pillow_heif").from_pillow(picture)
    for each in more:
        file.add_from_pillow(each)
    file.save(content := io.BytesIO(), **options)
    return content.getvalue()


SMALL = PHOTO.reduce(2)
IPTC = b"\x1c\x02\x78\x00\x04Rome\x00"
OF_ITS_OWN = {
    "a comment": ("caption", lambda: saved(SMALL, comment="Rome")),
    "IPTC": (
        "caption",
        lambda: with_segment(saved(SMALL), 0xED, b"Photoshop 3.0\x008BIM\4\4\0\0\0\0\0\x09" + IPTC),
    ),
    "an unknown segment": ("attached data", lambda: with_segment(saved(SMALL), 0xEB, b"JP a signature")),
    "damaged EXIF": ("metadata", lambda: saved(SMALL, exif=exif("caption")[:-12])),
    "damaged XMP": ("metadata", lambda: saved(SMALL, xmp=XMP.format(RATING).encode()[:-5])),
    "a scan's resolution": ("metadata", lambda: saved(SMALL, dpi=(600, 600))),
    "a PNG's text": ("metadata", lambda: with_text(SMALL, "parameters", "a cup, on a table")),
    "another gamut": (
        "colour profile",
        lambda: saved(Image.merge("RGB", SMALL.split()[::-1]), icc_profile=swapped_profile()),
    ),
    "inks": ("colour profile", lambda: saved(SMALL.convert("CMYK"))),
    "an animation": (
        "further frames",
        lambda: saved(SMALL, "GIF", save_all=True, append_images=[SMALL.rotate(9)]),
    ),
    "an AVIF's date": ("date", lambda: saved(SMALL, "AVIF", exif=exif("date"))),
    "an AVIF's frames": (
        "further frames",
        lambda: saved(SMALL, "AVIF", save_all=True, append_images=[SMALL.rotate(9)]),
    ),
    "a HEIC's place": ("place", lambda: heic(SMALL, exif=exif("place"))),
    "a HEIC's second picture": ("attached data", lambda: heic(SMALL, SMALL.rotate(9))),
    "a HEIC's clip": ("attached data", lambda: heic(SMALL) + b"\0\0\0\x0cmpvdclip"),
    "a format that is not taken apart": ("attached data", lambda: saved(SMALL, "JPEG2000")),
}


@pytest.mark.parametrize("case", OF_ITS_OWN)
def test_a_small_file_with_something_of_its_own_is_only_an_edit(new, case):
    kind, make = OF_ITS_OWN[case]
    index = new({"large": PHOTO, "small": make()})
    assert index.duplicates() == []
    (reason,) = index.duplicates(match="edit").reasons.values()
    assert kind in reason


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "AVIF", "HEIC", "BMP", "PPM", "GIF"])
def test_a_small_file_with_nothing_of_its_own_is_a_spare(new, format):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    grey, options = format == "GIF", {"exif": exif("date"), "icc_profile": srgb}
    large, small = (each.convert("L") if grey else each for each in (PHOTO, SMALL))
    content = heic(small, exif=exif("date")) if format == "HEIC" else saved(small, format, **options)
    assert new({"small": content, "large": saved(large, exif=exif("date", "place"))}).duplicates() == [
        ["large", "small"]
    ]


def test_xmp_counts_by_its_values_however_they_are_written(new):
    as_element = (
        '<rdf:Description xmlns:a="http://ns.adobe.com/xap/1.0/"><a:Rating>{}</a:Rating></rdf:Description>'
    )
    for rating, expected in (5, [["large", "small"]]), (1, []):
        small = saved(SMALL, xmp=XMP.format(as_element.format(rating)).encode())
        assert (
            new({"large": saved(PHOTO, xmp=XMP.format(RATING).encode()), "small": small}).duplicates()
            == expected
        )


def grainy(picture, deviation, seed=0):
    grain = np.random.default_rng(seed).normal(0, deviation, (picture.height, picture.width, 1))
    return Image.fromarray((np.asarray(picture) + grain).round().clip(0, 255).astype(np.uint8))


LARGER_FILES = {
    "blurred": lambda p: saved(p.filter(ImageFilter.GaussianBlur(0.8)), quality=98),
    "sharpened": lambda p: saved(p.filter(ImageFilter.UnsharpMask(1.5, 80)), quality=98),
    "ruined": lambda p: saved(reopened(saved(p, quality=20)), quality=100),
    "grainy": lambda p: saved(grainy(p, 3), "PNG"),
    "very grainy": lambda p: saved(grainy(p, 9), quality=92),
    "slightly enlarged": lambda p: saved(p.resize((460, 350)), "PNG"),
    "stretched": lambda p: saved(p.resize((480, 304)), quality=95),
    "enlarged from less": lambda p: saved(p.resize((300, 228)).resize((600, 456)), quality=98),
    "finely compressed": lambda p: saved(p, quality=100, subsampling=0),
    "another codec": lambda p: saved(p, "WEBP", quality=97),
}


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("change", LARGER_FILES)
def test_an_original_is_no_spare_of_what_was_made_from_it(new, change, format):
    original = saved(PHOTO, format, quality=85)
    assert (
        "original"
        not in new({"a": LARGER_FILES[change](reopened(original)), "original": original}).duplicates().reasons
    )


@pytest.mark.parametrize("format", ["WEBP", "AVIF"])
def test_an_export_of_the_same_size_is_a_spare(new, format):
    files = {"export": saved(PHOTO, format, quality=60), "master": saved(PHOTO, "PNG")}
    assert new(files).duplicates() == [["master", "export"]]


def test_a_large_photo_is_compared_at_its_full_size(new):
    sharp = grainy(CUP.resize((3600, 2400), Image.BICUBIC), 6)
    stamped = sharp.copy()
    ImageDraw.Draw(stamped).text((3400, 2350), "06-05", "orange", font_size=20)
    soft = saved(sharp.filter(ImageFilter.GaussianBlur(0.8)), quality=98)
    assert new({"soft": soft, "sharp": sharp}).duplicates() == [["sharp", "soft"]]
    assert new({"stamped": saved(stamped, quality=80), "sharp": sharp}).duplicates() == []


def test_two_frames_that_differ_only_in_their_noise_are_no_copies(new):
    assert new({"a": grainy(PHOTO, 2, seed=1), "b": grainy(PHOTO, 2, seed=2)}).duplicates() == []


def test_another_mask_is_not_held(new):
    flat = on_white(cut_out(PHOTO))
    assert new({str(n): saved(cut_out(flat, n), "PNG") for n in (6, 12)}).duplicates() == []


def test_a_lossless_picture_of_few_colours_is_no_spare_of_its_export(new):
    master = PHOTO.quantize(200).convert("RGB")
    assert (
        "master" not in new({"a": saved(master, "WEBP"), "master": saved(master, "PNG")}).duplicates().reasons
    )
