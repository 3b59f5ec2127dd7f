from . import pages

for file, text in pages().items():
    file.write_text(text, encoding="utf-8")
