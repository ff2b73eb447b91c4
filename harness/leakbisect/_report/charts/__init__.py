"""The pictures. They are written as SVG directly, since every measuring command ends by drawing them
and importing a plotting library would take longer than all the rest of the rendering."""
