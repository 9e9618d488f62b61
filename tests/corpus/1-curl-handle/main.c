// Reads a local file through libcurl, once for each job.
#include <curl/curl.h>
#include <stdio.h>

static size_t count_bytes(char *data, size_t size, size_t count, void *total)
{
    (void)data;
    *(size_t *)total += size * count;
    return size * count;
}

static size_t fetch_size(const char *url)
{
    size_t total = 0;
    CURL *easy = curl_easy_init(); // Leak: no curl_easy_cleanup.
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "file");
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "mirror/1.0");
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, count_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &total);
    return curl_easy_perform(easy) == CURLE_OK ? total : 0;
}

int main(void)
{
    int fetched = 0;
    curl_global_init(CURL_GLOBAL_DEFAULT);
    for (int job = 0; job < 400; job++)
        fetched += fetch_size("file:///proc/self/cwd/main.c") > 0;
    curl_global_cleanup();
    printf("fetched %d\n", fetched);
}
