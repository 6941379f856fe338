package service

import (
	"net/http"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
)

func showIssue(r *http.Request, q Queries, _ sqldb.Session) (page Page, err error) {
	ctx := r.Context()
	issue, err := q.GetIssue(ctx, pathID(r))
	if err != nil {
		return page, err
	}
	page.Issues = []sqldb.Issue{issue}
	if page.Project, err = q.GetProject(ctx, issue.ProjectID); err != nil {
		return page, err
	}
	page.Settings, err = q.GetSettings(ctx)
	return page, err
}

// showBoard asks for each assignee in turn, as code that grew a field at a time does.
func showBoard(r *http.Request, q Queries, _ sqldb.Session) (page Page, err error) {
	ctx := r.Context()
	if page.Issues, err = q.ListBoard(ctx, pathID(r)); err != nil {
		return page, err
	}
	for _, issue := range page.Issues {
		assignee, err := q.GetUser(ctx, issue.AssigneeID)
		if err != nil {
			return page, err
		}
		page.Users = append(page.Users, assignee)
	}
	return page, nil
}

func showMyIssues(r *http.Request, q Queries, me sqldb.Session) (Page, error) {
	issues, err := q.ListAssigned(r.Context(), me.UserID)
	return Page{Issues: issues}, err
}

func showDashboard(r *http.Request, q Queries, _ sqldb.Session) (Page, error) {
	// Only calls with equal arguments share a result, so the period starts at midnight and not at this instant.
	since := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -30)
	activity, err := q.Dashboard(r.Context(), since)
	return Page{Activity: activity}, err
}

func showBilling(r *http.Request, q Queries, _ sqldb.Session) (page Page, err error) {
	if page.Invoices, err = q.ListInvoices(r.Context()); err != nil {
		return page, err
	}
	page.Seats, err = q.CountSeats(r.Context())
	return page, err
}

func moveIssue(r *http.Request, q Queries, _ sqldb.Session) (Page, error) {
	issue, err := q.SetIssueStatus(r.Context(), pathID(r), r.FormValue("status"))
	return Page{Issues: []sqldb.Issue{issue}}, err
}

func renameMe(r *http.Request, q Queries, me sqldb.Session) (Page, error) {
	user, err := q.RenameUser(r.Context(), me.UserID, r.FormValue("name"))
	return Page{Users: []sqldb.User{user}}, err
}

func changeTheme(r *http.Request, q Queries, _ sqldb.Session) (Page, error) {
	settings, err := q.SetTheme(r.Context(), r.FormValue("theme"))
	return Page{Settings: settings}, err
}

func signOut(r *http.Request, q Queries, me sqldb.Session) (Page, error) {
	return Page{}, q.DeleteSession(r.Context(), me.Token)
}
