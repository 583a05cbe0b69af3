package forgemock

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

// GitLab serves its API for as long as the test lasts.
func GitLab(t testing.TB) *Server {
	const project = "/projects/team%2Finfra"
	const request = project + "/merge_requests/{number}"
	return serve(t, dialect{
		prefix: "/api/v4", limitHeader: "RateLimit-", limitStatus: http.StatusTooManyRequests,
		authenticate: func(s *State, request *http.Request) string { return s.Tokens[request.Header.Get("Private-Token")] },
		routes: []route{
			{"GET /user", func(c call) (int, any) { return http.StatusOK, gitLabUser(c.user) }},
			{"GET " + project, func(call) (int, any) { return http.StatusOK, object{"default_branch": "main"} }},
			{"GET " + project + "/repository/branches/{branch}", gitLabTip},
			{"GET " + project + "/merge_requests", gitLabRequests},
			{"GET " + request, onPull(func(_ call, number int, pull *Pull) (int, any) {
				shown := gitLabRequest(number, pull)
				shown["diff_refs"] = object{"base_sha": pull.FormerBase} // which no list has
				return http.StatusOK, shown
			})},
			{"GET " + project + "/members/all/{id}", gitLabMember},
			{"GET " + request + "/notes", onPull(gitLabNotes)},
			{"POST " + request + "/notes", onPull(func(c call, number int, _ *Pull) (int, any) {
				return gitLabWrite(c, http.StatusCreated, func(body string) Comment { return c.Comment(number, c.user, body) })
			})},
			{"PUT " + request + "/notes/{id}", func(c call) (int, any) { return gitLabWrite(c, http.StatusOK, c.edit) }},
			{"DELETE " + request + "/notes/{id}", deleteComment},
			{"POST " + project + "/statuses/{commit}", gitLabStatus},
		},
	})
}

func gitLabUser(name string) object { return object{"id": userIDs[name], "username": name} }

func gitLabTip(c call) (int, any) {
	if tip := c.Tips[c.request.PathValue("branch")]; tip != "" {
		return http.StatusOK, object{"commit": object{"id": tip}}
	}
	return notFound()
}

func gitLabRequest(number int, pull *Pull) object {
	const project = 1
	shown := object{
		"iid": number, "state": "opened", "author": gitLabUser(pull.Author), "sha": pull.Head, "source_branch": "topic", "target_branch": pull.Base,
		"source_project_id": project, "target_project_id": project, "updated_at": pull.updated, "user_notes_count": len(pull.Comments),
	}
	if pull.Fork {
		shown["source_project_id"] = project + 1
	}
	if pull.Closed {
		shown["state"] = "closed"
	}
	if pull.MergeCommit != "" {
		shown["state"], shown["merged_at"] = "merged", pull.updated
	}
	if pull.MergeCommit != pull.Head { // a fast-forward has none
		shown["merge_commit_sha"] = pull.MergeCommit
	}
	return shown
}

func gitLabPage(c call, items []object) (int, any) {
	items, next := c.page(items)
	if next != 0 {
		c.response.Header().Set("X-Next-Page", strconv.Itoa(next))
	}
	return http.StatusOK, items
}

func gitLabRequests(c call) (int, any) {
	var items []object
	for i, pull := range slices.Backward(c.Pulls) {
		if shown := gitLabRequest(i+1, pull); shown["state"] == c.request.URL.Query().Get("state") {
			items = append(items, shown)
		}
	}
	return gitLabPage(c, items)
}

func gitLabMember(c call) (int, any) {
	const reporter, developer = 20, 30
	id, _ := strconv.ParseInt(c.request.PathValue("id"), 10, 64)
	if level := map[int64]int{userIDs[Bot]: developer, userIDs[Writer]: developer, userIDs[Reader]: reporter}[id]; level != 0 {
		return http.StatusOK, object{"access_level": level, "state": "active"}
	}
	return notFound()
}

func gitLabNote(comment Comment) object {
	return object{"id": comment.ID, "author": gitLabUser(comment.Author), "body": comment.Body}
}

// gitLabNotes has the newest first, unless it is asked otherwise.
func gitLabNotes(c call, _ int, pull *Pull) (int, any) {
	var items []object
	for _, comment := range pull.Comments {
		items = append(items, gitLabNote(comment))
	}
	if c.request.URL.Query().Get("sort") != "asc" {
		slices.Reverse(items)
	}
	return gitLabPage(c, items)
}

var quickAction = regexp.MustCompile(`(?m)^/\w`)

// gitLabWrite refuses a note with a line that GitLab might run, so that a test notices.
func gitLabWrite(c call, success int, write func(body string) Comment) (int, any) {
	body := c.read().Body
	if body == "" || quickAction.MatchString(body) {
		return http.StatusBadRequest, object{"message": "the note is empty, or has a quick action"}
	}
	if comment := write(body); comment.ID != 0 {
		return success, gitLabNote(comment)
	}
	return notFound()
}

func gitLabStatus(c call) (int, any) {
	given, commit := c.read(), c.request.PathValue("commit")
	switch was := c.StatusOf(commit).State; {
	case !slices.Contains([]string{"pending", "running", "success", "failed", "canceled", "skipped"}, given.State) || len(given.Description) > 255 || given.Ref == "":
		return http.StatusBadRequest, object{"error": "a field does not have a valid value"}
	case given.State == "pending" && (was == "pending" || was == "running") || given.State == "running" && was == "running":
		return http.StatusBadRequest, object{"message": fmt.Sprintf("Cannot transition status via :enqueue from :%s (Reason(s): Status cannot transition via \"enqueue\")", was)}
	}
	c.Statuses = append(c.Statuses, Status{commit, given.Name, given.State, given.Description})
	return http.StatusCreated, object{"status": given.State}
}
