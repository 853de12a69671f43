import pytest

from eval_pipeline import InputError
from eval_pipeline.files.requirements import locked

REQUIREMENTS = """\
# pinned
--index-url https://example.invalid/simple
-r base.txt
-e .
./vendor/thing
wheels/thing-1.0-py3-none-any.whl
git+https://example.invalid/thing.git#egg=thing
Llama_Index.Core[all] == 0.14.26 \\
    --hash=sha256:aa \\
    --hash=sha256:bb
    # via app
numpy==1.0 ; python_version < "3"
numpy>=2,<3  # a remark
tool @ https://example.invalid/tool.zip
"""
PINS = {"numpy": ["==2.0", "==2.1"], "app": [""]}
TABLES = "".join(f"[[KEY]]\nname = 'numpy'\nversion = '{each}'\n" for each in ("2.0", "2.1"))
TABLES += "[[KEY]]\nname = 'app'\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "requirements.txt",
            REQUIREMENTS,
            {"llama-index-core": ["==0.14.26"], "numpy": ["<3,>=2"], "tool": [""]},
        ),
        ("Requirements.TXT", "a==1", {"a": ["==1"]}),
        ("requirements-dev.lock", "a==1", {"a": ["==1"]}),
        ("uv.lock", TABLES.replace("KEY", "package"), PINS),
        ("poetry.lock", TABLES.replace("KEY", "package"), PINS),
        ("pylock.toml", TABLES.replace("KEY", "packages"), PINS),
        (
            "Pipfile.lock",
            '{"_meta": {"a": 1}, "default": {"a": {"version": "==1"}}}',
            {"a": ["==1"]},
        ),
        ("pyproject.toml", "[project]\ndependencies = ['a<2']", {"a": ["<2"]}),
        ("package-lock.json", '{"packages": {}}', {}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_what_a_file_names(tmp_path, name, text, expected, encoding):
    (tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert {key: [*map(str, each)] for key, each in locked(tmp_path / name).items()} == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("requirements.txt", "a==1\nb=2", "requirements.txt, line 2: not a requirement"),
        ("uv.lock", "<<<<<<< HEAD", "uv.lock: cannot be read.*line 1"),
        ("uv.lock", "package = 1", "does not list packages"),
        ("Pipfile.lock", "[]", "does not list packages"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        locked(tmp_path / name)
