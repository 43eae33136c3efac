/* Embeds the files of assets/ in the program, each as a string that page.c declares. */

#define FILE_BYTES(name) ".incbin \"lib/view/page/assets/" name "\"\n"
#define EMBED(symbol, bytes)                                                                       \
    __asm__(".pushsection .rodata\n.global " #symbol "\n" #symbol ":\n" bytes                      \
            ".byte 0\n.popsection")

EMBED(page_markup, FILE_BYTES("page.html"));
EMBED(page_style, FILE_BYTES("page.css"));
/* They become one script, which main.js starts. */
EMBED(page_script,
      FILE_BYTES("words.js") FILE_BYTES("elements.js") FILE_BYTES("chart.js")
          FILE_BYTES("overview.js") FILE_BYTES("levels.js") FILE_BYTES("timeline.js")
              FILE_BYTES("curves.js") FILE_BYTES("flame.js") FILE_BYTES("tables.js")
                  FILE_BYTES("tensors.js") FILE_BYTES("source.js") FILE_BYTES("main.js"));
