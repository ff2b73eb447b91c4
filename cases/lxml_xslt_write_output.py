"""Writing the result of an XSLT transformation to a file object leaks a buffer.

Symptom: a service that renders pages with write_output() grows with every page.
Cause: lxml opens a libxml2 output buffer around the file object, and never closes it.
Fix: the buffer is closed after writing.
"""

import io

from lxml import etree

STYLESHEET = """
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output encoding="utf-8"/>
  <xsl:template match="/"><h1><xsl:value-of select="title"/></h1></xsl:template>
</xsl:stylesheet>
"""
page = etree.XSLT(etree.XML(STYLESHEET))(etree.XML("<title>Annual report</title>"))


def step() -> None:
    page.write_output(io.BytesIO())
