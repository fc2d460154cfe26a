"""Private. SVG pictures, with which filters, `stats` and `explain` draw themselves in Jupyter.

They are given plain numbers and words, and know nothing of the engine. Nothing imports them until
a picture is asked for.
"""
