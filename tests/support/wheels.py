"""Small packages, built as wheels and installed where the project's processes find them."""

import os
import subprocess
import sys
import zipfile

APP = """
import shouting, signing

def answer(question):
    return signing.sign(shouting.shout(question))
"""
SHOUTS, WHISPERS = "def shout(text): return text.upper()", "def shout(text): return text.lower()"
SIGNS = "def sign(text): return text + '!'"


class Packages:
    """`site` is on the path of this process and its children; uv sees only `index`."""

    def __init__(self, folder, monkeypatch):
        self.index, self.site = folder / "index", folder / "site-packages"
        self.index.mkdir()
        self.site.mkdir()
        monkeypatch.syspath_prepend(self.site)
        monkeypatch.setenv("PYTHONPATH", str(self.site), prepend=os.pathsep)
        monkeypatch.setenv("UV_CACHE_DIR", str(folder / "uv-cache"))
        (folder / "uv.toml").write_text(f"no-index = true\nfind-links = ['{self.index}']")
        monkeypatch.setenv("UV_CONFIG_FILE", str(folder / "uv.toml"))

    def release(self, name, version, source, requires=(), module=None):
        info = f"{name}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        files = {
            f"{module or name}/__init__.py": source,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(self.index / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)

    def install(self, name, version):
        command = [sys.executable, "-m", "uv", "pip", "install", "--link-mode=copy", "--no-deps"]
        options = [f"--python={sys.executable}", f"--target={self.site}", f"{name}=={version}"]
        subprocess.run([*command, *options], check=True, capture_output=True)
        for module in ("shouting", "signing"):  # As a new process would have it.
            sys.modules.pop(module, None)


def write_project(project, packages, **watch):
    """Its answers pass while `shouting` shouts and `signing` signs."""
    for name, source in (("shouting", SHOUTS), ("signing", SIGNS)):
        packages.release(name, "1.0", source)
        packages.install(name, "1.0")
    project.write("app.py", APP)
    project.write("corpus/page.md", "A page.")
    checks = [
        {"type": "regex", "name": "loud", "pattern": "^[A-Z]"},
        {"type": "contains", "name": "signed", "needle": "!"},
    ]
    watch = {"packages": ["shouting", "signing"]} | watch
    target = {"type": "python", "call": "app.py:answer"}
    project.suite(target, ["one", "two"], checks, corpus="corpus", watch=watch)
