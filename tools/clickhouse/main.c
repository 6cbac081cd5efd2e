// Runs `clickhouse local` from the library that ClickHouse publishes, which can also listen as a server.
#include <stdio.h>

struct result;
struct result *chdb_query_cmdline(int argc, char **argv);
const char *chdb_result_error(struct result *);

int main(int argc, char **argv)
{
	const char *error = chdb_result_error(chdb_query_cmdline(argc, argv));
	if (error && *error) {
		fprintf(stderr, "%s\n", error);
		return 1;
	}
	return 0;
}
