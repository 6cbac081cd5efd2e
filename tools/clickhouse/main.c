// Runs `clickhouse local` from the library that ClickHouse publishes, which can also listen as a server.
//
// One difference from a server has to go. When an error ends a connection (a reset, a wrong password,
// an unknown database) a server logs it, but `local` has a KillingErrorHandler that ends the process.
// No setting or exported function changes that, so the handler's methods are replaced in memory.
#define _GNU_SOURCE
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct result;
struct result *chdb_query_cmdline(int argc, char **argv);
const char *chdb_result_error(struct result *);

static void log_error(void)
{
	fputs("a connection ended with an error\n", stderr);
}

static void *find(struct dl_phdr_info *library, ElfW(Word) segment_type, const void *bytes, size_t size)
{
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		if (segment->p_type != segment_type)
			continue;
		void *found = memmem((void *)(library->dlpi_addr + segment->p_vaddr), segment->p_memsz, bytes, size);
		if (found)
			return found;
	}
	return NULL;
}

// In the C++ ABI, a type_info's second word points to the class's name, and a vtable points to the
// type_info just before its methods: here two destructors, then three overloads of exception().
static int replace_handler(struct dl_phdr_info *library, size_t size, void *unused)
{
	static const char class[] = "19KillingErrorHandler";
	if (!strstr(library->dlpi_name, "libchdb.so"))
		return 0;
	void *name = find(library, PT_LOAD, class, sizeof class);
	void **name_field = name ? find(library, PT_GNU_RELRO, &name, sizeof name) : NULL;
	if (!name_field)
		return 0;
	void *type_info = name_field - 1;
	void **vtable = find(library, PT_GNU_RELRO, &type_info, sizeof type_info);
	if (!vtable)
		return 0;
	uintptr_t page = (uintptr_t)vtable & -(uintptr_t)getpagesize();
	if (mprotect((void *)page, (uintptr_t)(vtable + 6) - page, PROT_READ | PROT_WRITE))
		return 0;
	vtable[3] = vtable[4] = vtable[5] = log_error;
	return 1;
}

int main(int argc, char **argv)
{
	if (!dl_iterate_phdr(replace_handler, NULL)) {
		fputs("this libchdb.so has no KillingErrorHandler to replace; see tools/clickhouse/main.c\n", stderr);
		return 1;
	}
	const char *error = chdb_result_error(chdb_query_cmdline(argc, argv));
	if (error && *error) {
		fprintf(stderr, "%s\n", error);
		return 1;
	}
	return 0;
}
